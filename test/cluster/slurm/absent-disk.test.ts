// The disk of the work folder is unmounted, or full.

import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { takeAway } from "../../support/absent-mount.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { runFarlet } from "../../support/farlet.ts";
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
    expect((await runFarlet("doctor", "-c", farlet.file)).stdout).toMatch(/^failed .*work folder .* not mounted/m);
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

  test("farlet starts while it is full and deletes a pod, and a job that starts then is submitted again", async () => {
    await run("cramped", "true", "--begin=now+1hour");
    const [id, cramped] = await Promise.all(["lasts", "cramped"].map(node.jobOf));
    await node.farlet.kill();
    disk.fill();
    onTestFinished(disk.free);
    await node.slurm.run("scontrol", "update", `JobId=${cramped}`, "StartTime=now");
    await eventually(() => node.slurm.stateOf(cramped)).toBe("FAILED");
    await node.start();
    await node.pods.kubectl(["delete", "pod", "lasts"]);
    await eventually(() => node.slurm.stateOf(id)).not.toBe("RUNNING");
    disk.free();
    await eventually(() => node.jobOf("cramped")).not.toBe(cramped);
    expect((await node.pods.get("cramped"))?.status?.phase).toBe("Pending");
  });
});
