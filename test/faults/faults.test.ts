// Every fault once, in an order drawn from SEED. With MINUTES, again and again for that long. See docs/design/faults.md.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mebibytes, median } from "../../bench/support/figures.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { lackingRights } from "../support/account.ts";
import { comesToRest } from "../support/at-rest.ts";
import { eventually } from "../support/eventually.ts";
import { runFarlet } from "../support/farlet.ts";
import { missingRoot, needs } from "../support/interop.ts";
import { processesNaming } from "../support/processes.ts";
import { Churn } from "./churn.ts";
import { faults, restartsFarlet } from "./faults.ts";
import { minutes, randomFor, seed } from "./run.ts";
import { makeWorld, type World } from "./world.ts";

const chosen = process.env.FAULTS?.split(",") ?? Object.keys(faults);

/** All that a pod may have left behind. */
async function leftovers({ stateDir, workDir, far, slurm, base, remoteClient, shared }: World) {
  const within = (folder: string) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
  const entries = [stateDir, far.stateDir].flatMap((folder) => within(join(folder, "providers")));
  const copies = [
    resources.pods,
    resources.secrets,
    resources.services,
    resources.networkPolicies,
    resources.podDisruptionBudgets,
  ].map((kind) => remoteClient.list(kind, { labelSelector: "cluster.farlet.io/origin" }));
  return [
    ...entries.flatMap((entry) => within(join(entry, "pods"))),
    ...within(workDir).flatMap((own) => [
      ...within(join(own, "started")),
      ...within(join(own, "pods")).flatMap(within),
    ]),
    ...[shared, join(stateDir, "providers"), workDir]
      .flatMap(processesNaming)
      .map((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8"))
      // A hub runs as long as farlet does.
      .filter((command) => !/\/hub-\w+\.cjs\0/.test(command)),
    ...(await slurm.run("squeue", "-h", "-o", "%j")).split("\n").filter(Boolean),
    ...base.states(),
    ...(await Promise.all(copies)).flatMap(({ items }) =>
      items.map(({ kind, metadata }) => `remote ${kind} ${metadata?.name}`),
    ),
  ];
}

test("no pod runs twice or is lost, no terminal phase changes, nothing leaks, and all converges", async (context) => {
  needs(context, missingRoot());
  expect(Object.keys(faults)).toEqual(expect.arrayContaining(chosen));
  expect(minutes === 0 || chosen.some((name) => !restartsFarlet.includes(name)), "a long run needs other faults").toBe(
    true,
  );
  const world = await makeWorld();
  const { farlet, secrets } = world;
  // Here every provider has its real backend, which nothing else offers doctor.
  const { stdout } = await runFarlet("doctor", "-c", farlet.file, "--admin-kubeconfig", world.home.kubeconfig);
  expect(stdout).toMatch(/^ok +hpc: sbatch.*^ok +west: remote cluster.*^ok +modules: MQTT broker.*No check failed/ms);
  const watching = new AbortController();
  context.onTestFinished(() => watching.abort());
  const churn = new Churn(world, watching.signal);
  await churn.start(randomFor);

  const [order, began] = [randomFor("order"), performance.now()];
  const elapsed = () => (performance.now() - began) / 60_000;
  const samples: { mebibytes: number; descriptors: number }[] = [];
  let [count, recent] = [0, ""];
  function readLog() {
    for (const line of farlet.log.split("\n"))
      if (secrets.some((secret) => line.includes(secret))) churn.violations.push(`a secret is in the log: ${line}`);
    for (const [account, rights] of Object.entries(world.rights))
      churn.violations.push(...lackingRights(farlet.log, account, rights));
    [recent, farlet.log] = [(recent + farlet.log).slice(-20_000), ""];
  }

  for (let round = 0; (round === 0 || elapsed() < minutes) && churn.violations.length === 0; round++) {
    for (const [, name] of chosen.map((one) => [order(), one] as const).sort(([a], [b]) => a - b)) {
      // After the first third one process lasts, so that its growth shows.
      const isSampled = minutes > 0 && elapsed() > minutes / 3;
      if (
        churn.violations.length > 0 ||
        (round > 0 && (elapsed() >= minutes || (isSampled && restartsFarlet.includes(name))))
      )
        continue;
      const [random, faultAt] = [randomFor(`fault ${count++}`), performance.now()];
      readLog();
      await faults[name](world, 1000 + 4000 * random(), random, churn);
      const healedAt = performance.now();
      await churn.converge();
      const { pid } = farlet.child!;
      expect(farlet.child!.exitCode, `farlet ended: ${farlet.log.slice(-3000)}`).toBeNull();
      const sample = {
        mebibytes: Math.round(mebibytes(pid!, "Rss")),
        descriptors: readdirSync(`/proc/${pid}/fd`).length,
      };
      if (isSampled) samples.push(sample);
      const [lasted, took] = [healedAt - faultAt, performance.now() - healedAt].map((ms) => (ms / 1000).toFixed(1));
      console.log(
        `${name} for ${lasted} s, converged in ${took} s; ${sample.mebibytes} MiB, ${sample.descriptors} descriptors`,
      );
    }
  }
  await churn.settle();
  if (churn.violations.length === 0) await comesToRest({ home: world.home, remote: world.remote });
  await churn.end();
  readLog();
  console.log(
    `seed ${seed}: ${elapsed().toFixed(1)} min, ${count} faults, ${churn.pods} pods, ${churn.rollouts} rollouts, ${churn.violations.length} violations`,
  );
  expect(churn.violations, recent).toEqual([]);
  await eventually(() => leftovers(world)).toEqual([]);
  const blocks = (await world.client.list(resources.nodes)).items.map(({ spec }) => spec?.podCIDR);
  expect(blocks, "each node has a block of its own").toEqual([...new Set(blocks.filter(Boolean))]);

  if (minutes === 0) return;
  expect(samples.length, "too few samples to judge growth: raise MINUTES").toBeGreaterThanOrEqual(12);
  const third = Math.floor(samples.length / 3);
  for (const key of ["mebibytes", "descriptors"] as const) {
    const [first, last] = [samples.slice(0, third), samples.slice(-third)].map((part) =>
      median(part.map((sample) => sample[key])),
    );
    console.log(`${key}: a median of ${first} in the first third of one process's samples, and of ${last} in the last`);
    expect(last).toBeLessThan(1.2 * first);
  }
});
