// The disk of the state folder, and that of the volumes, are unmounted or full.

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { stopSupervisors } from "../../../src/pods/client/shutdown.ts";
import { takeAway } from "../../support/absent-mount.ts";
import { boundVolume, claimSpec, newStorage } from "../../support/claims.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess, runFarlet } from "../../support/farlet.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { canMount, smallDisk } from "../../support/small-disk.ts";

describe("on disks of their own", () => {
  if (!canMount) return test.skip("mounting needs root");
  const [disk, volumes, shared] = [smallDisk(), smallDisk(), temporaryDir()];
  const [stateDir, storage] = [join(disk.path, "state"), { ...newStorage(), path: join(volumes.path, "volumes") }];
  afterAll(async () => {
    await stopSupervisors(stateDir);
    for (const one of [disk, volumes]) one.unmount();
  });
  const node = useContainerNode({ hostPaths: [shared] }, { stateDir, storage, admission: {} });

  const tell = (word: string) => writeFileSync(join(shared, word), "");
  const until = (word: string) => `until [ -e /shared/${word} ]; do sleep 0.1; done`;
  const runs = (name: string) => readFileSync(join(shared, `${name}.runs`), "utf8").length;
  const podFolder = (uid: string) => join(stateDir, "providers", node.node, "pods", uid);
  const nodeSays = async (type: string) =>
    condition(await node.pods.client.find(resources.nodes, { name: node.node }), type);
  const doctor = async () => (await runFarlet("doctor", "-c", node.farlet.file)).stdout;

  function run(name: string, script: string, restartPolicy = "Never", more = {}) {
    const volumeMounts = [{ name: "shared", mountPath: "/shared" }];
    return node.pods.apply(name, {
      nodeName: node.node,
      restartPolicy,
      terminationGracePeriodSeconds: 1,
      containers: [node.shell(`echo >>/shared/${name}.runs; echo up; ${script}`, { volumeMounts, ...more })],
      volumes: [{ name: "shared", hostPath: { path: shared } }],
    });
  }

  function away(path: string) {
    const bringBack = takeAway(path);
    onTestFinished(() => void bringBack());
    return bringBack;
  }

  test("pods run on while the state folder is unmounted, lose no exit code, message or line, and nothing is made beneath", async () => {
    const { pods } = node;
    const livenessProbe = { exec: { command: ["touch", "/shared/probed"] }, periodSeconds: 1, failureThreshold: 1 };
    const [, , , dropped] = await Promise.all([
      run("lasts", `${until("away")}; echo meanwhile; sleep 600`, "Always", { livenessProbe }),
      run("ends", `${until("away")}; sleep 6; echo last; echo why >/dev/termination-log; exit 7`),
      run("restarts", `[ -e /shared/away ] && sleep 600; ${until("away")}; exit 1`, "Always"),
      run("dropped", "sleep 600"),
      run("logged", `${until("away")}; seq 100; exit 1`, "Never", {
        terminationMessagePolicy: "FallbackToLogsOnError",
      }),
    ]);
    for (const name of ["lasts", "ends", "restarts", "dropped", "logged"]) await pods.ready(name);

    const bringBack = away(disk.path);
    tell("away");
    await run("late", "true");
    await pods.kubectl(["delete", "pod", "dropped"]);
    const endOf = async (name: string) => firstContainer(await pods.phase(name, "Failed"))?.state?.terminated;
    expect(await endOf("ends")).toMatchObject({ exitCode: 7, message: "why\n" });
    expect((await endOf("logged"))?.message).toMatch(/^21\n(\d+\n){78}100\n$/);
    await eventually(() => nodeSays("DiskPressure")).toMatchObject({ status: "True", reason: "StateFolderAway" });
    // Otherwise Kubernetes would take its pods out of their Services, and in time evict them.
    expect(await nodeSays("Ready")).toMatchObject({ status: "True" });
    expect((await runFarlet("status", "-c", node.farlet.file)).stdout).toContain("mount it again");
    expect((await pods.tryKubectl(["logs", "ends"])).stderr).toContain("is its file system mounted?");
    expect(bringBack()).toEqual([]);

    await eventually(() => nodeSays("DiskPressure")).toMatchObject({ status: "False" });
    await pods.phase("late", "Succeeded");
    await pods.until("restarts", (pod) => firstContainer(pod)?.state?.running && firstContainer(pod)?.restartCount);
    await eventually(() => existsSync(podFolder(dropped.metadata.uid))).toBe(false);
    await eventually(() => ["lasts", "ends", "late", "restarts"].map(runs)).toEqual([1, 1, 1, 2]);
    expect([await pods.logs("lasts"), await pods.logs("ends")]).toEqual(["up\nmeanwhile\n", "up\nlast\n"]);
    expect((await pods.events("lasts")).filter(({ reason }) => reason === "Unhealthy")).toEqual([]);
  });

  test("a farlet that starts before its state folder is mounted waits for it, and runs nothing twice", async () => {
    await node.farlet.kill();
    const bringBack = away(disk.path);
    expect(await doctor()).toMatch(/^failed +state folder .* which is not mounted/m);
    await node.farlet.spawn();
    await eventually(() => node.farlet.log).toContain(`lies on ${disk.path}, which is not mounted`);
    expect(bringBack()).toEqual([]);
    await eventually(() => node.farlet.log).toContain('"msg":"ready"');
    expect(await node.pods.kubectl(["exec", "lasts", "--", "echo", "hello"])).toBe("hello\n");
    expect(runs("lasts")).toBe(1);
  });

  test("a farlet that starts before its volumes are mounted makes none beneath, and they come when the mount does", async () => {
    const { pods, farlet } = node;
    const claim = (name: string) =>
      pods.client.create(resources.persistentVolumeClaims, {
        metadata: { namespace: pods.namespace, name, annotations: { "volume.kubernetes.io/selected-node": node.node } },
        spec: claimSpec(storage.className),
      });
    await claim("early");
    await boundVolume(pods, "early");
    await farlet.kill();
    const bringBack = away(volumes.path);

    // This one has only the cluster to tell it that there were volumes.
    const stranger = new FarletProcess(cluster, {
      storage,
      providers: [{ type: "simulated", node: `${node.node}-2` }],
    });
    onTestFinished(() => stranger.dispose());
    await stranger.spawn();
    await eventually(() => stranger.log).toContain("had a volume and is empty now: is it mounted?");
    await stranger.kill();

    expect(await doctor()).toMatch(/^failed +storage .* which is not mounted: mount it/m);
    await farlet.start();
    expect(farlet.log).toContain(`lies on ${volumes.path}, which is not mounted`);
    await claim("later");
    await eventually(() => pods.kubectl(["events", "--for=pvc/later"])).toContain("is it mounted?");
    expect(bringBack()).toEqual([]);
    expect(existsSync((await boundVolume(pods, "later")).folder)).toBe(true);
  });

  test("on a full disk farlet starts, runs commands and deletes pods, and a gap in a log has a mark", async () => {
    const { pods, farlet } = node;
    const [, , orphan] = await Promise.all([
      run("counts", `${until("full")}; seq 100000; touch /shared/counted; sleep 600`),
      run("brief", `${until("full")}; seq 2000; echo done`),
      run("orphan", "sleep 600", "Always"),
    ]);
    for (const name of ["counts", "brief", "orphan"]) await pods.ready(name);
    await farlet.kill("SIGTERM");
    const folder = podFolder(orphan.metadata.uid);
    const lock = readdirSync(folder).find((name) => name.startsWith("lock."))!;
    process.kill(JSON.parse(readFileSync(join(folder, lock), "utf8")).pid, "SIGKILL");

    // Whatever is freed is taken at once, as by a program that keeps writing.
    disk.fill();
    const topUp = setInterval(() => disk.fill(), 5);
    onTestFinished(() => clearInterval(topUp));
    await farlet.start();
    const second = await runFarlet("run", "-c", farlet.file);
    expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining("in use by another farlet") });
    tell("full");
    await eventually(() => existsSync(join(shared, "counted"))).toBe(true);
    await pods.phase("brief", "Succeeded");
    expect(await pods.kubectl(["exec", "counts", "--", "echo", "hello"])).toBe("hello\n");
    expect(await pods.logs("brief")).toContain("[farlet: the disk did not take the lines that follow here]");
    await pods.kubectl(["delete", "pod", "orphan", "lasts"]);
    await eventually(() => existsSync(folder)).toBe(false);

    clearInterval(topUp);
    disk.free();
    await eventually(() => pods.logs("brief")).toMatch(/^up\n1\n(\d+\n){1999}done\n$/);
    await eventually(() => pods.logs("counts", "--tail=1")).toBe("100000\n");
    const lines = (await pods.logs("counts")).trimEnd().split("\n");
    const lost = lines.flatMap((line) => /^\[farlet: (\d+) lines were lost here: no space left/.exec(line)?.[1] ?? []);
    expect(lost.length).toBeGreaterThan(0);
    expect(lines.length - lost.length + lost.reduce((sum, count) => sum + Number(count), 0)).toBe(100_001);
    await eventually(async () => (await pods.events("counts")).map(({ reason }) => reason)).toContain("LogLinesLost");
  });
});
