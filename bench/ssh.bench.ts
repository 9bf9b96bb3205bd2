// A Slurm site over SSH, on a link with a round trip of 50 ms, beside the same site without SSH.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { childController } from "../src/async/abort.ts";
import { sleep } from "../src/async/time.ts";
import * as resources from "../src/kube/api/resources.ts";
import { eventually } from "../test/support/eventually.ts";
import { slurmWithTwoFarHosts } from "../test/support/far-host.ts";
import { condition } from "../test/support/pods.ts";
import { useSlurmNode } from "../test/support/slurm-node.ts";
import { useSshSite } from "../test/support/ssh-site.ts";
import { seconds, summarize } from "./support/figures.ts";
import { watchPods } from "./support/watched-pods.ts";

const rounds = 21;
const many = Number(process.env.PODS || 200);
const roundTripMs = Number(process.env.ROUND_TRIP_MS || 50);

describe("slurm", () => {
  const near = useSlurmNode({ startSlurm: slurmWithTwoFarHosts, unwatched: true });
  const far = useSshSite({ overcommit: many, capacity: { pods: `${many + 10}` } });
  const create = (node: typeof near, name: string, metadata: object = {}) => {
    const spec = { terminationGracePeriodSeconds: 1, containers: [node.shell("trap exit TERM; sleep 3600 & wait")] };
    return node.pods.client.create(resources.pods, node.pods.manifest(name, spec, metadata));
  };

  test("a start", async ({ onTestFinished }) => {
    const watching = childController();
    onTestFinished(() => watching.abort());
    far.slurm.relay.delayMs = roundTripMs / 2;
    const ways = Object.entries({ "without SSH": near, "over SSH": far }).map(([name, node]) => ({
      name,
      node,
      until: watchPods(node.pods, watching.signal),
      times: [] as number[],
    }));
    // The first brings the image.
    for (let round = 0; round <= rounds; round++) {
      for (const { node, until, times } of ways) {
        // Slurm looks at its queue once a second, so the rounds cover that second evenly.
        await sleep(1000 - (Date.now() % 1000) + (1000 * round) / rounds);
        const took = await seconds(async () => {
          await create(node, `p${round}`);
          await until(`p${round}`, (pod) => condition(pod, "Ready")?.status === "True");
        });
        if (round > 0) times.push(took);
        await node.pods.kubectl(["delete", "pod", `p${round}`]);
      }
    }
    for (const { name, times } of ways) {
      const mean = times.reduce((sum, one) => sum + one) / times.length;
      console.log(`${name}: Ready in ${summarize(times, "s")}, a mean of ${mean.toFixed(2)} s`);
    }
  });

  test("many pods", async () => {
    const { relay, files, login, binDir } = far.slurm;
    login.exec(
      "sh",
      "-ec",
      `mkdir /run/real; cp -a "$0/squeue" /run/real/; : >/mnt/queries; chmod 666 /mnt/queries
      printf '#!/bin/sh\\necho >>/mnt/queries; exec /run/real/squeue "$@"\\n' >/run/squeue; chmod 755 /run/squeue
      mount -n --bind /run/squeue "$0/squeue"`,
      binDir,
    );
    const count = async () => (await far.slurm.run("squeue", "-h", "-o", "%i")).trim().split("\n").length;
    const took = await seconds(async () => {
      await Promise.all(Array.from({ length: many }, (_, index) => create(far, `many${index}`)));
      await eventually(count, 1_800_000, 2000).toBe(many);
    });
    const queries = () => readFileSync(join(files, "queries")).length;
    const before = queries();
    await sleep(30_000);
    const running = (await far.slurm.run("squeue", "-h", "-t", "running", "-o", "%i")).trim().split("\n").length;
    console.log(`${many} pods were submitted in ${took.toFixed(0)} s, and ${running} run`);
    console.log(
      `in 30 s of polls each second: ${queries() - before} calls of squeue; connections ever: ${relay.connections}`,
    );
  });
});
