// The disk of the work folder is unmounted, or full.
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { takeAway } from "../../support/absent-mount.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";
import { canMount, smallDisk } from "../../support/small-disk.ts";

describe("with a work folder on a disk of its own", () => {
  if (!canMount) return test.skip("mounting needs root");
  const [disk, shared] = [smallDisk(), temporaryDir()];
  afterAll(disk.unmount);
  const node = useSlurmNode({ provider: { workDir: join(disk.path, "work"), hostPaths: [shared], fileDelay: "1s" } });

  const run = (name: string, script: string, flags?: string) =>
    node.run(name, "", flags, {
      containers: [node.shell(`echo up; ${script}`, { volumeMounts: [{ name: "shared", mountPath: "/shared" }] })],
      volumes: [{ name: "shared", hostPath: { path: shared } }],
      terminationGracePeriodSeconds: 1,
    });

  test("jobs run on while it is unmounted, over a restart of farlet too, and one that starts meanwhile is not lost", async () => {
    const { pods, slurm, farlet } = node;
    await Promise.all([
      run("lasts", "sleep 600"),
      run("ends", "until [ -e /shared/away ]; do sleep 0.1; done; sleep 6; echo last; touch /shared/ended; exit 7"),
      run("queued", "true", "--begin=now+1hour"),
    ]);
    for (const name of ["lasts", "ends"]) await pods.ready(name);
    const [lasting, queued] = await Promise.all(["lasts", "queued"].map(node.jobOf));

    const bringBack = takeAway(disk.path);
    onTestFinished(() => void bringBack());
    writeFileSync(join(shared, "away"), "");
    await slurm.run("scontrol", "update", `JobId=${queued}`, "StartTime=now");
    await eventually(() => slurm.stateOf(queued)).toBe("FAILED");
    await eventually(async () => condition(await node.getNode(), "Ready")?.message).toContain("mount it again");
    expect((await pods.tryKubectl(["logs", "lasts"])).stderr).toContain("is its file system mounted?");
    await farlet.kill();
    const started = node.start();
    await eventually(() => farlet.log).toContain(`lies on ${disk.path}, which is not mounted`);
    await eventually(() => readdirSync(shared)).toContain("ended");
    expect(bringBack()).toEqual([]);
    await started;

    expect(firstContainer(await pods.phase("ends", "Failed"))?.state?.terminated?.exitCode).toBe(7);
    expect(await pods.logs("ends")).toBe("up\nlast\n");
    await eventually(() => node.jobOf("queued")).not.toBe(queued);
    await slurm.run("scontrol", "update", `JobId=${await node.jobOf("queued")}`, "StartTime=now");
    await pods.phase("queued", "Succeeded");
    await pods.ready("lasts");
    expect([await node.jobOf("lasts"), await slurm.stateOf(lasting)]).toEqual([lasting, "RUNNING"]);
  });

  test("farlet starts while it is full, and deletes a pod", async () => {
    const id = await node.jobOf("lasts");
    await node.farlet.kill();
    disk.fill();
    onTestFinished(disk.free);
    await node.start();
    await node.pods.kubectl(["delete", "pod", "lasts"]);
    await eventually(() => node.slurm.stateOf(id)).not.toBe("RUNNING");
  });
});
