// What farlet adds to a Slurm job: beside bare sbatch of an Apptainer command, one at a time and 500 at once.

import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { childController } from "../src/async/abort.ts";
import { sleep } from "../src/async/time.ts";
import * as resources from "../src/kube/api/resources.ts";
import { temporaryDir } from "../test/support/cluster.ts";
import { eventually } from "../test/support/eventually.ts";
import { useSlurmNode } from "../test/support/slurm-node.ts";
import { bareContainer } from "./support/bare-container.ts";
import { seconds, summarize } from "./support/figures.ts";
import { watchPods } from "./support/watched-pods.ts";

const rounds = 21;
const batch = 500;
const marks = temporaryDir();
const node = useSlurmNode({
  slurm: { hosts: [{ name: "n1", cpus: 16 }] },
  provider: { hostPaths: [marks], pollInterval: "5s", overcommit: 5 },
  unwatched: true,
});

test("pods beside bare sbatch", async ({ onTestFinished }) => {
  const { pods, slurm } = node;
  const watching = childController();
  onTestFinished(() => watching.abort());
  const until = watchPods(pods, watching.signal);

  async function asPod(name: string) {
    const container = node.shell("", {
      command: ["touch", `/marks/${name}`],
      volumeMounts: [{ name: "m", mountPath: "/marks" }],
    });
    const spec = {
      restartPolicy: "Never",
      containers: [container],
      volumes: [{ name: "m", hostPath: { path: marks } }],
    };
    await pods.client.create(resources.pods, pods.manifest(name, spec));
    const pod = await until(name, (seen) => /Succeeded|Failed/.test(seen?.status?.phase ?? ""));
    expect(pod.status?.phase).toBe("Succeeded");
  }
  await asPod("first");

  const command = await bareContainer(node.workDir, temporaryDir(), marks);
  const submit = (name: string) => slurm.submit(`${command} /bin/touch /marks/${name}`, "--output=/dev/null");
  const drained = () => eventually(() => slurm.run("squeue", "-h"), 600_000, 100).toBe("");

  const times = { pod: [] as number[], bare: [] as number[] };
  for (let round = 0; round < rounds; round++) {
    for (const [kind, run] of [
      ["pod", asPod],
      ["bare", submit],
    ] as const) {
      // Slurm schedules once a second, so both begin at the same spread of moments within one.
      await sleep(1000 - (Date.now() % 1000) + (round * 1000) / rounds);
      const began = Date.now();
      await run(`${kind}-${round}`);
      await drained();
      times[kind].push((statSync(join(marks, `${kind}-${round}`)).mtimeMs - began) / 1000);
    }
  }
  console.log(`to the command's start: a pod ${summarize(times.pod, "s")}, bare sbatch ${summarize(times.bare, "s")}`);
  console.log(
    `farlet adds ${summarize(
      times.pod.map((time, round) => time - times.bare[round]),
      "s",
    )}`,
  );

  const names = Array.from({ length: batch }, (_, index) => index);
  const asPods = await seconds(() => Promise.all(names.map((index) => asPod(`pods-${index}`))));
  await drained();
  const bare = await seconds(async () => {
    for (const index of names) await submit(`jobs-${index}`);
    await drained();
  });
  expect(readdirSync(marks).filter((name) => /^(pods|jobs)-/.test(name))).toHaveLength(2 * batch);
  console.log(`${batch} to their end: pods ${asPods.toFixed(0)} s, bare sbatch ${bare.toFixed(0)} s`);
});
