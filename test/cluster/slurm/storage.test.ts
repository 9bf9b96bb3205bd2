// What pods keep in the work folder.

import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { secretsStayOnDisk } from "../../support/memory.ts";
import { condition } from "../../support/pods.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";
import { canMount, smallDisk } from "../../support/small-disk.ts";

const disk = canMount ? smallDisk() : undefined;
afterAll(() => disk?.unmount());
const workDir = join(disk?.path ?? temporaryDir(), "work");
const node = useSlurmNode({ provider: { workDir } });

const ended = (name: string) => node.pods.until(name, (pod) => /Succeeded|Failed/.test(pod.status?.phase ?? ""));
const writer = (name: string, mebibytes: number, emptyDir = {}) => {
  const script = `trap 'exit 0' TERM; dd if=/dev/zero of=/v/f bs=1M count=${mebibytes}; sleep 600 & wait`;
  const containers = [node.shell(script, { volumeMounts: [{ name: "v", mountPath: "/v" }] })];
  return node.pods.apply(name, { restartPolicy: "Never", containers, volumes: [{ name: "v", emptyDir }] });
};

test.concurrent("a pod beyond its sizeLimit is evicted, though it then exits with 0", async () => {
  await writer("limited", 2, { sizeLimit: "1Mi" });
  const pod = await ended("limited");
  const message = 'Usage of EmptyDir volume "v" exceeds the limit "1Mi". ';
  expect(pod.status).toMatchObject({ phase: "Failed", reason: "Evicted", message });
  expect(condition(pod, "DisruptionTarget")).toBeUndefined();
});

test.concurrent("a Secret is there in spec.json alone, and only until its pod has finished", async ({ skip }) => {
  skip(secretsStayOnDisk);
  const secret = `secret-${node.prefix}`;
  await node.pods.kubectl(["create", "secret", "generic", "s", `--from-literal=K=${secret}`]);
  const more = { envFrom: [{ secretRef: { name: "s" } }], volumeMounts: [{ name: "v", mountPath: "/v" }] };
  await node.pods.apply("private", {
    restartPolicy: "Never",
    containers: [node.shell('until [ -e /go ]; do sleep 0.1; done; [ "$K" = "$$(cat /v/K)" ]', more)],
    volumes: [{ name: "v", secret: { secretName: "s" } }],
  });
  await node.pods.ready("private");
  const holders = () =>
    spawnSync("grep", ["-rlF", "-D", "skip", "-e", secret, "-e", btoa(secret), workDir]).stdout.toString();
  expect(holders()).toMatch(/^.*\/spec\.json\n$/);
  await node.pods.tryKubectl(["exec", "private", "--", "touch", "/go"]);
  expect((await ended("private")).status?.phase).toBe("Succeeded");
  await eventually(holders).toBe("");
});

test.skipIf(!disk)("the pod that fills it is evicted, and the node reports the pressure", async () => {
  await writer("hog", 100);
  const pod = await ended("hog");
  expect(pod.status).toMatchObject({ phase: "Failed", reason: "Evicted" });
  expect(condition(pod, "DisruptionTarget")?.reason).toBe("TerminationByKubelet");
  await eventually(async () => condition(await node.getNode(), "DiskPressure")?.status).toBe("True");
  await eventually(() => disk!.freeBytes()).toBeGreaterThan(32 * 2 ** 20);
});
