// Pods that take more storage than they may, or than the node has.

import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { lockHolder } from "../../../src/host/lock.ts";
import { signalProcess } from "../../../src/host/process-identity.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Container, Pod, PodSpec } from "../../../src/kube/api/types.ts";
import { stopSupervisors } from "../../../src/pods/client/shutdown.ts";
import { supervisorLock } from "../../../src/pods/protocol/pod-folder.ts";
import { uniqueName } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { condition, firstContainer, shell } from "../../support/pods.ts";
import { canMount, smallDisk } from "../../support/small-disk.ts";

// farlet's own files take 600 inodes. It counts a pod's one by one, which on a busy machine takes 15 ms each.
const disk = canMount ? smallDisk({ mebibytes: 64, inodes: 1500 }) : undefined;
const stateDir = () => (disk ? join(disk.path, "state") : node.farlet.stateDir);
afterAll(async () => {
  await stopSupervisors(stateDir());
  disk?.unmount();
});
const starved = uniqueName("starved");
const node = useContainerNode(
  { evictionPressureTransitionPeriod: "1s" },
  {
    ...(disk && { stateDir: stateDir() }),
    providers: [
      {
        type: "local",
        node: starved,
        runtime: "process",
        evictionHard: { "memory.available": "99.99%" },
        evictionPressureTransitionPeriod: "1s",
      },
    ],
  },
);

const idle = "trap 'exit 0' TERM; sleep 600 & wait";
const write = (path: string, mebibytes: number) => `dd if=/dev/zero of=${path} bs=1M count=${mebibytes}`;
const limited = (name: string, script: string, limit: string) =>
  node.shell(script, { name, resources: { limits: { "ephemeral-storage": limit } } });
const withVolume = (script: string, emptyDir = {}, more: Partial<Container> = {}): PodSpec => ({
  containers: [node.shell(script, { volumeMounts: [{ name: "v", mountPath: "/v" }], ...more })],
  volumes: [{ name: "v", emptyDir }],
});
const folderOf = ({ metadata }: Pod) => join(stateDir(), "providers", node.node, "pods", metadata.uid);
const ended = (name: string) => node.pods.until(name, (pod) => /Succeeded|Failed/.test(pod.status?.phase ?? ""));
const pressure = (type: string, status: string, name = node.node) =>
  eventually(async () => condition(await node.pods.client.find(resources.nodes, { name }), type)?.status).toBe(status);
const reasons = async (name: string) => (await node.pods.events(name)).map(({ reason }) => reason);
const release = (name: string) => node.pods.kubectl(["exec", name, "--", "touch", "/tmp-go"]);
const held = "until [ -e /tmp-go ]; do sleep 0.1; done";

describe.concurrent("a pod is evicted beyond", () => {
  const fills = `${write("/v/f", 2)}; ${idle}`;
  const ofVolume = 'Usage of EmptyDir volume "v" exceeds the limit "1Mi". ';
  test.for<[string, () => PodSpec, string]>([
    ["size-limit", () => ({ ...withVolume(fills, { sizeLimit: "1Mi" }), restartPolicy: "Never" }), ofVolume],
    ["size-in-memory", () => withVolume(fills, { sizeLimit: "1Mi", medium: "Memory" }), ofVolume],
    [
      "pod-limit",
      () => withVolume(fills, {}, limited("c", fills, "1Mi")),
      "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi. ",
    ],
    [
      "container-limit",
      () => ({ containers: [limited("a", idle, "5Mi"), limited("b", `${write("/f", 2)}; ${idle}`, "1Mi")] }),
      'Container b exceeded its local ephemeral storage limit "1Mi". ',
    ],
  ])("its %s", async ([name, spec, message]) => {
    await node.pods.apply(name, spec());
    const pod = await ended(name);
    expect(pod.status).toMatchObject({ phase: "Failed", reason: "Evicted", message });
    expect(condition(pod, "DisruptionTarget")).toBeUndefined();
    await eventually(() => reasons(name)).toContain("Evicted");
    expect(await reasons(name)).not.toContain("FieldIgnored");
  });
});

test("a node that others keep short of memory says so, and rejects only BestEffort pods", async () => {
  await pressure("MemoryPressure", "True", starved);
  const place = { nodeName: starved, nodeSelector: {}, restartPolicy: "Never" };
  await node.pods.apply("best-effort", { ...place, containers: [shell("true")] });
  const requests = { memory: "1Mi" };
  await node.pods.apply("burstable", { ...place, containers: [shell("true", { resources: { requests } })] });
  expect((await ended("best-effort")).status).toMatchObject({
    reason: "Evicted",
    message: "Pod was rejected: The node had condition: [MemoryPressure]. ",
  });
  expect((await ended("burstable")).status?.phase).toBe("Succeeded");
});

describe.skipIf(!disk)("on a small disk", () => {
  async function expectBystander() {
    const pod = await node.pods.ready("bystander");
    expect(firstContainer(pod)?.restartCount).toBe(0);
  }

  test("the pod that fills it is evicted though it is in a crash loop, and no other", async () => {
    await node.pods.apply("bystander", withVolume(`${write("/v/f", 1)}; ${idle}`, { sizeLimit: "2Mi" }));
    await node.pods.ready("bystander");
    const hog = await node.pods.apply("hog", withVolume(write("/v/f", 100)));
    const pod = await ended("hog");
    expect(pod.status).toMatchObject({
      phase: "Failed",
      reason: "Evicted",
      message: expect.stringContaining("The node was low on resource: ephemeral-storage. Threshold quantity: "),
    });
    expect(condition(pod, "DisruptionTarget")).toMatchObject({ status: "True", reason: "TerminationByKubelet" });
    await eventually(() => existsSync(join(folderOf(hog), "volumes"))).toBe(false);
    await pressure("DiskPressure", "False");
    await expectBystander();
  });

  test("so is one that takes all inodes, and it stays evicted when its supervisor is killed meanwhile", async () => {
    // It ignores SIGTERM, which leaves two seconds between the eviction and its end.
    const script = "i=0; while true >/v/$i; do i=$((i+1)); done; sleep 600";
    const hog = await node.pods.apply("many-files", withVolume(`${held}; ${script}`));
    await node.pods.ready("many-files");
    await release("many-files");
    await eventually(() => readdirSync(folderOf(hog))).toContain("evicted-pressure");
    const supervisor = lockHolder(folderOf(hog), supervisorLock);
    if (supervisor) signalProcess(supervisor.pid, "SIGKILL");
    const pod = await ended("many-files");
    expect(pod.status).toMatchObject({ phase: "Failed", reason: "Evicted" });
    expect(firstContainer(pod)?.restartCount).toBe(0);
    await pressure("DiskPressure", "False");
    await expectBystander();
  });

  test("so is one that has no supervisor, where none could start", async () => {
    const folder = folderOf(await node.pods.apply("orphan", withVolume(idle)));
    await node.pods.ready("orphan");
    node.farlet.child!.kill("SIGSTOP");
    process.kill(lockHolder(folder, supervisorLock)!.pid, "SIGKILL");
    await eventually(() => lockHolder(folder, supervisorLock)).toBeUndefined();
    expect(() => writeFileSync(join(folder, "volumes/disk/v/f"), Buffer.alloc(2 ** 26))).toThrow("ENOSPC");
    node.farlet.child!.kill("SIGCONT");
    expect((await ended("orphan")).status).toMatchObject({ phase: "Failed", reason: "Evicted" });
    await pressure("DiskPressure", "False");
    await expectBystander();
  });

  test("of two entries on it, only the one with the greedy pod evicts", async () => {
    await pressure("DiskPressure", "False", starved);
    const small = { requests: { memory: "1Mi" } };
    const readinessProbe = { exec: { command: ["test", "-e", "written"] }, periodSeconds: 1 };
    const container = shell(`${write("f", 24)}; touch written; ${idle}`, { resources: small, readinessProbe });
    await node.pods.apply("neighbour", { nodeName: starved, nodeSelector: {}, containers: [container] });
    await node.pods.ready("neighbour");
    // A new farlet has not seen the disk emptier, so the neighbour alone holds more than half of what is then used up.
    await node.farlet.kill();
    await node.farlet.start();
    await node.pods.apply("greedy", withVolume(`${write("/v/f", 100)}; ${idle}`));
    expect((await ended("greedy")).status?.reason).toBe("Evicted");
    await pressure("DiskPressure", "False");
    expect(await reasons("neighbour")).not.toContain("Evicted");
    await node.pods.ready("neighbour");
    await node.pods.kubectl(["delete", "pod", "neighbour"]);
  });

  test("what someone else fills is reported, and new pods are rejected, but none is evicted", async () => {
    const images = join(stateDir(), "providers", node.node, "images/images");
    const { reference } = await node.registry.push("unused:1", { config: { Env: ["OTHER=1"] } });
    await node.pods.apply("done", {
      restartPolicy: "Never",
      containers: [node.shell("echo kept", { image: reference })],
    });
    await ended("done");
    expect(readdirSync(images)).toHaveLength(2);
    disk!.fill();
    await pressure("DiskPressure", "True");
    await eventually(() => readdirSync(images)).toHaveLength(1);
    await node.pods.apply("late", { nodeName: node.node, containers: [node.shell(idle)] });
    expect((await ended("late")).status?.message).toBe("Pod was rejected: The node had condition: [DiskPressure]. ");
    disk!.free();
    await pressure("DiskPressure", "False");
    expect(await node.pods.logs("done")).toBe("kept\n");
    await expectBystander();
  });
});

test("a limit is enforced while farlet is down", async () => {
  const spec = withVolume(`until [ -e /v/go ]; do sleep 0.1; done; ${write("/v/f", 2)}; ${idle}`, { sizeLimit: "1Mi" });
  const volume = join(folderOf(await node.pods.apply("alone", spec)), "volumes/disk/v");
  await node.pods.ready("alone");
  await node.farlet.kill();
  writeFileSync(join(volume, "go"), "");
  await eventually(() => existsSync(volume)).toBe(false);
  await node.farlet.start();
  expect((await ended("alone")).status).toMatchObject({ phase: "Failed", reason: "Evicted" });
  await eventually(() => reasons("alone")).toContain("Evicted");
});
