// Gangs and pools come and go on two compute hosts, while farlet is killed, jobs are preempted and hosts fail.

import { chmodSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sleep } from "../../src/async/time.ts";
import { ignoringErrors } from "../../src/data/errors.ts";
import { processIds, signalProcess } from "../../src/host/process-identity.ts";
import { isTerminal } from "../../src/kube/api/pods.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import { temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { type Host, missingForFarHost } from "../support/far-host.ts";
import { runFarlet } from "../support/farlet.ts";
import { firstContainer } from "../support/pods.ts";
import { processesNaming } from "../support/processes.ts";
import { sharingTools, smallHosts } from "../support/sharing.ts";
import { useSite } from "../support/slurm-node.ts";
import { useSshSite } from "../support/ssh-site.ts";
import { minutes, randomFor, seed } from "./run.ts";

const pool = { cpus: 1, memory: "1Gi", max: 2, idle: "5s" };
/** No host holds two members of a gang, and each holds one beside the whole pool. */
const slurm = { ...smallHosts, hosts: [{ name: "", cpus: 5, memoryMiB: 8192 }] };
const lanes = ["pool1", "pool2", "pool3", "gang"];
const patienceMs = 240_000;

/** All that a host runs for jobs, as a power cut would end it. */
function killJobsOn(host: Host) {
  const own = readlinkSync(`/proc/${host.pid}/ns/net`);
  const isOfJob = (pid: number) =>
    readlinkSync(`/proc/${pid}/ns/net`) === own &&
    (statSync(`/proc/${pid}`).uid !== 0 || readFileSync(`/proc/${pid}/comm`, "utf8").startsWith("slurmstepd"));
  for (const pid of processIds().filter((one) => ignoringErrors(() => isOfJob(one)))) signalProcess(pid, "SIGKILL");
}

describe.skipIf(missingForFarHost() && !process.env.CI).each(["directly", "over SSH"])("%s", (way) => {
  const shared = temporaryDir();
  const ledger = join(shared, "ledger");
  const node = (way === "directly" ? useSite : useSshSite)({ pool, hostPaths: [shared] }, { slurm });
  const { create, list, queue } = sharingTools(node);
  const runs = () => readFileSync(ledger, "utf8").split("\n").filter(Boolean);

  /** Rises when a fault that may end pods begins, and again when it is over. */
  let harm = 0;
  let [made, failed, isEnding] = [0, 0, false];
  /** By lane, when its last pods that had their whole life were made. */
  const provenSince = new Map<string, number>();

  /** A gang's members fill both hosts, and none ends before it has seen the other. */
  async function oneRound(lane: string, random: () => number) {
    const [began, harmBefore, group] = [performance.now(), harm, `${lane}-${made}`];
    const isGang = lane === "gang";
    const names = (isGang ? ["a", "b"] : ["a"]).map((letter) => `${group}-${letter}`);
    made += names.length;
    // A failed gang keeps its hosts for a minute.
    const code = !isGang && random() < 0.3 ? 3 : 0;
    const together = `until [ $(grep -c ^${group}- ${ledger}) = ${names.length} ]; do sleep 0.2; done`;
    const labels = { round: group, ...(isGang && { "kueue.x-k8s.io/pod-group-name": group }) };
    const annotations = isGang ? { "kueue.x-k8s.io/pod-group-total-count": "2" } : {};
    for (const name of names) {
      const script = `echo ${name} >>${ledger}; ${together}; sleep ${(random() * 3).toFixed(1)}; exit ${code}`;
      const container = node.shell(script, {
        resources: { requests: { cpu: isGang ? "3" : "400m", memory: "32Mi" } },
        volumeMounts: [{ name: "shared", mountPath: shared }],
      });
      const volumes = [{ name: "shared", hostPath: { path: shared } }];
      await create(name, container, { labels, annotations }, { volumes });
    }

    let pods: Pod[] = [];
    const isHarmed = ({ status }: Pod) => /^Slurm(JobPreempted|NodeFail)/.test(status?.reason ?? "");
    await eventually(
      async () => {
        pods = await list(`round=${group}`);
        const isOver = pods.some(isHarmed) || pods.every(({ status }) => isTerminal(status?.phase));
        return isOver ? "over" : `${group}: ${JSON.stringify(pods.map(({ status }) => status))}`;
      },
      patienceMs,
      300,
    ).toBe("over");
    expect(pods.map(({ metadata }) => metadata.name)).toEqual(names);
    if (pods.some(isHarmed)) failed++;
    else {
      const endOf = (pod: Pod) => [
        pod.status?.phase,
        pod.status?.reason,
        firstContainer(pod)?.state?.terminated?.exitCode,
      ];
      const expected = names.map(() => [code ? "Failed" : "Succeeded", undefined, code]);
      expect(pods.map(endOf), JSON.stringify(pods.map(({ status }) => status))).toEqual(expected);
      expect(runs()).toEqual(expect.arrayContaining(names));
      provenSince.set(lane, began);
    }
    if (harm === harmBefore && harm % 2 === 0) expect(pods.filter(isHarmed)).toEqual([]);
    for (const { metadata } of pods) await node.pods.client.delete(resources.pods, metadata);
    await eventually(() => list(`round=${group}`), patienceMs).toEqual([]);
  }

  const random = randomFor("sharing");
  /** The id and the first host of a job of that kind, some time after one has started. */
  async function victim(kind: string) {
    let found: string[] = [];
    const look = async () =>
      (found = (await queue("%T %j %i %B")).filter((line) => line.startsWith(`RUNNING ${kind}`)));
    await sleep(2000 * random());
    await eventually(look, patienceMs, 100).not.toEqual([]);
    const [, , id, host] = found[0].split(" ");
    return { id, host: host as "far" | "farther" };
  }
  async function preempt(kind: string) {
    const { host } = await victim(kind);
    const id = await node.slurm.submit("true", "-purgent", `-w${host}`, "--exclusive", "--mem=1", "-o/dev/null");
    await eventually(() => node.slurm.stateOf(id), patienceMs).toBe("COMPLETED");
  }
  async function failHost(name: "far" | "farther") {
    await node.slurm.stopHost(name);
    killJobsOn(node.slurm[name]);
    await node.slurm.run("scontrol", "update", `NodeName=${name}`, "State=DOWN", "Reason=failed");
    await sleep(3000 * random());
    await node.slurm.startHost(name);
    await node.slurm.run("scontrol", "update", `NodeName=${name}`, "State=RESUME").catch(() => {});
  }
  async function killFarlet(meanwhile: () => Promise<unknown> = async () => {}) {
    await node.farlet.kill();
    await meanwhile();
    await node.start();
  }
  const harmful: Record<string, () => Promise<unknown>> = {
    "a preempted pool": () => preempt("pool"),
    "a preempted gang": () => preempt("gang"),
    "a pool's failed host": async () => failHost((await victim("pool")).host),
    "a gang's failed first host": async () => failHost((await victim("gang")).host),
    "a gang's failed other host": async () => failHost((await victim("gang")).host === "far" ? "farther" : "far"),
    async "a failed host while farlet is dead"() {
      const { host } = await victim("gang");
      await killFarlet(() => failHost(host));
    },
  };
  const faults: Record<string, () => Promise<unknown>> = {
    ...harmful,
    async "kill -9"() {
      for (let count = 0; count < 8; count++) await sleep(3000 * random()).then(() => killFarlet());
    },
    "a death that outlasts all allocations' pods": () =>
      killFarlet(() => eventually(async () => (await queue()).join(), patienceMs).not.toContain("pool.")),
  };

  test("no pod runs twice or is lost, and no allocation is left over", async () => {
    chmodSync(shared, 0o777);
    writeFileSync(ledger, "");
    chmodSync(ledger, 0o666);
    async function keepRunning(lane: string) {
      const own = randomFor(lane);
      while (!isEnding) await oneRound(lane, own);
    }
    async function watchPool() {
      while (!isEnding) {
        const held = (await queue("%T %j")).filter((line) => /^(RUNNING|PENDING) pool\./.test(line));
        expect(held.length, held.join()).toBeLessThanOrEqual(pool.max);
        await sleep(500);
      }
    }
    let count = 0;
    async function keepBreaking() {
      const began = performance.now();
      do {
        const drawn = Object.keys(faults).map((name) => [random(), name] as const);
        for (const [, name] of drawn.sort(([a], [b]) => a - b)) {
          if (isEnding) return;
          if (name in harmful) harm++;
          await faults[name]();
          const healedAt = performance.now();
          const behind = () => lanes.filter((lane) => !isEnding && !(provenSince.get(lane)! > healedAt));
          await eventually(behind, 2 * patienceMs, 200).toEqual([]);
          if (name in harmful) harm++;
          console.log(`${++count}: ${name}, converged in ${((performance.now() - healedAt) / 1000).toFixed(1)} s`);
        }
      } while (performance.now() - began < minutes * 60_000);
    }
    const parts = [keepBreaking(), watchPool(), ...lanes.map(keepRunning)];
    const ends = await Promise.allSettled(parts.map((part) => part.finally(() => (isEnding = true))));
    for (const end of ends) if (end.status === "rejected") throw end.reason;
    console.log(`seed ${seed}: ${count} faults, ${made} pods, of which the faults ended ${failed} or their gangs`);

    expect(failed).toBeGreaterThan(0);
    expect(runs().filter((name, index, all) => all.indexOf(name) !== index)).toEqual([]);
    await eventually(queue, patienceMs).toEqual([]);
    await eventually(() => processesNaming(shared)).toEqual([]);
    // A pod may be taken by its host and lose it before its command.
    const { total } = JSON.parse((await runFarlet("usage", "-c", node.farlet.file, "-o", "json")).stdout);
    expect(total.pods).toBeGreaterThanOrEqual(runs().length);
    expect(total.pods).toBeLessThanOrEqual(made);
  });
});
