// A sweep of short pods in a pool: beside one bare sbatch for each command, and xargs in as many allocations.

import { chmodSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { expect, test } from "vitest";
import { childController } from "../src/async/abort.ts";
import * as resources from "../src/kube/api/resources.ts";
import { allocationFlags } from "../src/pods/protocol/allocation.ts";
import { temporaryDir } from "../test/support/cluster.ts";
import { eventually } from "../test/support/eventually.ts";
import { processesNaming } from "../test/support/processes.ts";
import { jobIdKey, useSite } from "../test/support/slurm-node.ts";
import { useSshSite } from "../test/support/ssh-site.ts";
import { bareContainer } from "./support/bare-container.ts";
import { mebibytes, seconds, summarize } from "./support/figures.ts";
import { size } from "./support/size.ts";
import { watchPods } from "./support/watched-pods.ts";

const [count, rounds] = [size("PODS", 2000, 8), size("STARTS", 21, 2)];
const pool = { cpus: 4, memory: "4Gi", max: 2, idle: "1m" };
/** The private Slurm starts a job at once. With SCHEDULING=default it has Slurm's own delays. */
const settings = process.env.SCHEDULING === "default" ? ["SchedulerParameters=batch_sched_delay=3"] : [];
const site = { settings, hosts: [{ name: "", cpus: 4 }] };
const marks = temporaryDir();
const entry = { hostPaths: [marks], pollInterval: "5s", pool };
const overSsh = process.env.OVER === "ssh" ? useSshSite(entry, { slurm: site }) : undefined;
const node = overSsh ?? useSite(entry, { slurm: site });

test("pods in a pool beside bare sbatch", async ({ onTestFinished }) => {
  const { pods, slurm } = node;
  const watching = childController();
  onTestFinished(() => watching.abort());
  const until = watchPods(pods, watching.signal);
  chmodSync(marks, 0o777);

  function create(name: string) {
    const container = node.shell("", {
      command: ["touch", `/marks/${name}`],
      resources: { requests: { cpu: "100m", memory: "32Mi" } },
      volumeMounts: [{ name: "m", mountPath: "/marks" }],
    });
    const spec = {
      restartPolicy: "Never",
      containers: [container],
      volumes: [{ name: "m", hostPath: { path: marks } }],
    };
    return pods.client.create(resources.pods, pods.manifest(name, spec));
  }
  async function jobOfEnded(name: string) {
    const pod = await until(name, (seen) => /Succeeded|Failed/.test(seen?.status?.phase ?? ""));
    expect(pod.status?.phase).toBe("Succeeded");
    return pod.metadata.annotations?.[jobIdKey];
  }
  const drained = () => eventually(() => slurm.run("squeue", "-h", "-o", "%i"), 3_000_000, 500).toBe("");

  const starts: number[] = [];
  for (let round = -1; round < rounds; round++) {
    const [name, began] = [`warm${round}`, Date.now()];
    await create(name);
    await jobOfEnded(name);
    if (round >= 0) starts.push((statSync(join(marks, name)).mtimeMs - began) / 1000);
  }
  console.log(`from a pod's creation to its command, in a warm pool: ${summarize(starts, "s")}`);
  await slurm.run("scancel", "--partition=main");
  await drained();

  const names = (kind: string) => Array.from({ length: count }, (_, index) => `${kind}-${index}`);
  const inTurn = pLimit(8);
  let jobs = new Set();
  const inPool = await seconds(async () => {
    jobs = new Set(await Promise.all(names("pod").map((name) => inTurn(create, name).then(() => jobOfEnded(name)))));
  });
  console.log(`${count} pods in ${jobs.size} allocations: ${inPool.toFixed(0)} s`);
  const held = [node.farlet.child!.pid!, ...processesNaming(allocationFlags.job)].map((pid) =>
    mebibytes(pid, "Rss").toFixed(0),
  );
  console.log(`farlet, and then each allocation's supervisor, hold ${held.join(", ")} MiB`);
  expect(jobs.size).toBeLessThanOrEqual(pool.max);
  await slurm.run("scancel", "--partition=main");
  await drained();

  if (process.env.BENCH_ONLY === "farlet") return;
  const work = overSsh ? join(overSsh.slurm.files, "me", "it's $ work") : node.workDir;
  const command = await bareContainer(work, temporaryDir(), marks);
  const inXargs = await seconds(async () => {
    for (let first = 0; first < pool.max; first++) {
      const script = `seq ${first} ${pool.max} ${count - 1} | xargs -P ${pool.cpus} -I@ ${command} /bin/touch /marks/xargs-@`;
      await slurm.submit(script, `--cpus-per-task=${pool.cpus}`, "--output=/dev/null");
    }
    await drained();
  });
  const bare = await seconds(async () => {
    for (const name of names("job")) await slurm.submit(`${command} /bin/touch /marks/${name}`, "--output=/dev/null");
    await drained();
  });
  expect(readdirSync(marks).filter((name) => /^(pod|xargs|job)-/.test(name))).toHaveLength(3 * count);
  console.log(
    `xargs: ${inXargs.toFixed(0)} s; bare sbatch: ${bare.toFixed(0)} s, which is ${(bare / inPool).toFixed(1)} times the pool's`,
  );
});
