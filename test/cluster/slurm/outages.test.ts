// farlet is killed, and slurmctld stops.

import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const node = useSlurmNode({
  slurm: { settings: ["MinJobAge=2", "MessageTimeout=4"] },
  provider: { fileDelay: "2s", pollInterval: "300ms" },
});

const untilTold = "echo up; until [ -e /end ]; do sleep 0.1; done; echo done; exit 5";
const submissions = ({ metadata }: Pod) => node.calls("sbatch").filter((call) => call.includes(metadata.uid)).length;
const isUp = (name: string) => eventually(() => node.pods.logs(name)).toBe("up\n");

/** Creates a pod, and resolves while its sbatch waits before or after the real program has run. */
async function caughtSubmitting(name: string, at: "before" | "after") {
  const [gate, held] = [join(node.binDir, `${at}-sbatch`), join(node.binDir, "held")];
  rmSync(held, { force: true });
  writeFileSync(gate, "");
  const pod = await node.run(name, untilTold);
  const sbatch = () => (existsSync(held) ? Number(readFileSync(held, "utf8")) : 0);
  let pid = 0;
  await eventually(() => (pid = sbatch())).toBeGreaterThan(0);
  return { pod, pid, release: () => rmSync(gate) };
}

async function polls(count: number) {
  const before = node.calls("squeue").length;
  await eventually(() => node.calls("squeue").length).toBeGreaterThan(before + count);
}

test("an sbatch that outlives farlet is waited for", async () => {
  const { pod, release } = await caughtSubmitting("outlived", "before");
  await node.farlet.kill();
  await node.start();
  await polls(4);
  release();
  await isUp("outlived");
  expect(submissions(pod)).toBe(1);
});

test.for([
  ["after", 1],
  ["before", 2],
] as const)("an sbatch that dies with farlet %s it has submitted leaves one job", async ([at, calls]) => {
  const { pod, pid, release } = await caughtSubmitting(at, at);
  await node.farlet.kill();
  process.kill(-pid, "SIGKILL");
  release();
  await node.start();
  await isUp(at);
  expect(await node.jobsFor(pod)).toEqual([`${await node.jobOf(at)} RUNNING`]);
  expect(submissions(pod)).toBe(calls);
});

test("a second job for a pod runs nothing", async () => {
  const pod = await node.run("doubled", untilTold);
  await isUp("doubled");
  const call = node.calls("sbatch").find((line) => line.includes(pod.metadata.uid))!;
  const args = call.slice("sbatch ".length).split(/ (?=--|\/)/);
  const id = await node.slurm.run("sbatch", ...args.map((word) => word.replace(/^--output=.*/, "--output=/dev/null")));
  await eventually(() => node.jobsFor(pod)).not.toContainEqual(expect.stringMatching(`^${id} (PENDING|RUNNING)`));
  await polls(2);
  expect(await node.jobOf("doubled")).not.toBe(id);
  expect(await node.pods.kubectl(["exec", "doubled", "--", "ps", "-o", "pid"])).toContain(" 1\n");
  expect(await node.pods.logs("doubled")).toBe("up\n");
});

test("what happened while farlet was down is made good, and no other job is touched", async () => {
  const { pods, slurm } = node;
  const foreign = await slurm.submit("sleep 600", "--job-name=other.00000000.00000000-0000-0000-0000-000000000000");
  const [kept, queued, dropped, droppedQueued, purged, cancelled] = await Promise.all([
    node.run("kept", untilTold),
    node.run("queued", untilTold, "--hold"),
    node.run("dropped", untilTold),
    node.run("dropped-queued", untilTold, "--hold"),
    node.run("purged", "echo whole; exit 7", "--hold"),
    node.run("cancelled", `trap 'exit 0' TERM; ${untilTold}`),
  ]);
  await Promise.all(["kept", "dropped", "cancelled"].map(isUp));
  const [queuedId, purgedId, cancelledId] = await Promise.all(
    ["queued", "purged", "cancelled", "dropped-queued"].map(node.jobOf),
  );

  await node.farlet.kill();
  await pods.kubectl(["delete", "pod", "dropped", "dropped-queued", "--force"]);
  await slurm.run("scontrol", "release", purgedId);
  await slurm.run("scancel", cancelledId);
  await eventually(async () => [...(await node.jobsFor(purged)), ...(await node.jobsFor(cancelled))], 150_000).toEqual(
    [],
  );
  await node.start();

  expect(firstContainer(await pods.phase("purged", "Failed"))?.state?.terminated?.exitCode).toBe(7);
  expect(await pods.logs("purged")).toBe("whole\n");
  expect((await pods.phase("cancelled", "Failed")).status?.reason).toBe("SlurmJobCancelled");
  for (const pod of [dropped, droppedQueued]) {
    await eventually(() => node.jobsFor(pod)).not.toContainEqual(expect.stringMatching(/PENDING|RUNNING/));
    await eventually(() => node.filesOf(pod)).toEqual([]);
  }
  await slurm.run("scontrol", "release", queuedId);
  await isUp("queued");
  expect([kept, queued, purged, cancelled].map(submissions)).toEqual([1, 1, 1, 1]);
  expect(condition(await pods.get("kept"), "Ready")?.status).toBe("True");
  expect(await slurm.stateOf(foreign)).toBe("RUNNING");
  await slurm.run("scancel", foreign);
});

test("a poll is one query, however many pods there are", async () => {
  await polls(1);
  expect(new Set(node.calls("squeue"))).toEqual(new Set([expect.not.stringMatching(/--jobs|--name/)]));
  const [began, before] = [performance.now(), node.calls("squeue").length];
  await polls(5);
  expect(node.calls("squeue").length - before).toBeLessThanOrEqual((performance.now() - began) / 300 + 2);
  expect(node.calls("scontrol").join()).not.toContain("job");
});

test("a work folder that has gone while jobs run is not taken for an empty one", async () => {
  await node.farlet.kill();
  const ownerFile = join(node.workDir, readdirSync(node.workDir)[0], "owner.json");
  renameSync(ownerFile, `${ownerFile}.away`);
  const started = node.start();
  await eventually(() => node.farlet.log).toContain("bring it back");
  expect(existsSync(ownerFile)).toBe(false);
  renameSync(`${ownerFile}.away`, ownerFile);
  await started;
  await isUp("kept");
});

test("an outage of slurmctld shows on the node, over a restart of farlet too, and fails no pod", async () => {
  const { pods } = node;
  const ready = async () => condition(await node.getNode(), "Ready");
  await node.run("lasting", untilTold);
  await isUp("lasting");
  await node.slurm.stopController();
  await eventually(ready).toMatchObject({
    status: "False",
    reason: "SlurmUnreachable",
    message: expect.stringContaining("Unable to contact"),
  });
  await node.farlet.kill();
  await node.start();
  await node.run("patient", "true", undefined, { nodeName: node.node });
  await pods.until("patient", ({ status }) => status?.reason === "SlurmUnreachable");

  await pods.kubectl(["exec", "kept", "--", "touch", "/end"]);
  expect(firstContainer(await pods.phase("kept", "Failed"))?.state?.terminated?.exitCode).toBe(5);
  await node.slurm.startController();
  await eventually(ready).toMatchObject({ status: "True" });
  await pods.phase("patient", "Succeeded");
  expect((await pods.ready("lasting")).status?.phase).toBe("Running");
});

test("a second replica stands by, and takes the jobs over when the first stops", async ({ onTestFinished }) => {
  const second = new FarletProcess(cluster, {
    ...JSON.parse(readFileSync(node.farlet.file, "utf8")),
    stateDir: temporaryDir(),
  });
  onTestFinished(() => second.dispose());
  await second.start();
  expect(second.log).toContain("standing by");
  const pod = await node.run("moved", untilTold);
  await isUp("moved");
  await node.farlet.kill("SIGTERM");
  await isUp("moved");
  await node.pods.tryKubectl(["exec", "moved", "--", "touch", "/end"]);
  expect(firstContainer(await node.pods.phase("moved", "Failed"))?.state?.terminated?.exitCode).toBe(5);
  expect(submissions(pod)).toBe(1);
  await second.kill("SIGTERM");
  await node.start();
});
