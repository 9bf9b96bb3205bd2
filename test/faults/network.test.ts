// Kills the hub, every helper and farlet, while pods talk and PODS others come and go. See docs/design/faults.md.

import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { sleep } from "../../src/async/time.ts";
import { shortHash } from "../../src/data/hash.ts";
import { isAlive, signalProcess } from "../../src/host/process-identity.ts";
import { isTerminal } from "../../src/kube/api/pods.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { useContainerNode } from "../support/container-fixture.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { curlImage, hubProcesses, jobHelpers, webServer, webService } from "../support/pod-network.ts";
import { firstContainer } from "../support/pods.ts";
import { processesNaming } from "../support/processes.ts";
import { useSite } from "../support/slurm-node.ts";
import { seed } from "./run.ts";

const count = Number(process.env.PODS ?? 60);
const lanes = 5;

describe.skipIf(missingForFarHost() && !process.env.CI).each(["local", "slurm"])("on %s", (provider) => {
  // So few that each is given out again and again.
  const options = { podCIDR: provider === "local" ? "10.199.0.0/28" : "10.199.1.0/28" };
  const slurm = provider === "slurm" ? useSite(options) : undefined;
  const node = slurm ?? useContainerNode(options, {}, { asNobody: true });
  const hub = () => hubProcesses(node.farlet.stateDir, slurm?.prefix ?? node.node);
  /** A pod's link goes only with its namespace, and a job's route only with its peer. */
  const hubTable = (name: string) =>
    readFileSync(`/proc/${hub().coredns!.pid}/net/${name}`, "utf8").trim().split("\n").length;
  const held = () => ({
    links: hubTable("dev"),
    routes: hubTable("route"),
    descriptors: readdirSync(`/proc/${hub().hub!.pid}/fd`).length,
  });

  test("a connection lasts, every pod gets through, no address is given twice, and nothing leaks", async () => {
    const { pods, farlet } = node;
    const quick = { terminationGracePeriodSeconds: 1, restartPolicy: "Never" };
    const image = await curlImage(node);
    await pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "web" }) });
    const on = (host: string) => slurm && { nodeSelector: { "kubernetes.io/hostname": `${slurm.prefix}-${host}` } };
    await pods.apply("web", { ...quick, ...on("far"), containers: [webServer(node)] }, { labels: { app: "web" } });
    const talk = "until nc web 7 </dev/null; do sleep 0.1; done; while echo more; do sleep 0.1; done | nc web 7";
    await pods.apply("talker", { ...quick, ...on("farther"), containers: [node.shell(talk)] });
    const lasting = await Promise.all(["web", "talker"].map((name) => pods.ready(name)));
    const lines = async () => (await pods.logs("talker")).split("more").length;
    await eventually(lines).toBeGreaterThan(2);
    const before = held();

    // A pod has its address from its first status that shows it until it has ended.
    const owners = new Map(lasting.map(({ status, metadata }) => [status!.podIP!, metadata.name]));
    const [uids, twice]: string[][] = [[], []];
    const call = "until curl -sf -m 2 http://web:8080/cgi-bin/who >/dev/termination-log; do sleep 0.2; done";
    async function lane() {
      while (uids.length < count) {
        const name = `p-${uids.push("")}`;
        const spec = {
          ...quick,
          ...on(uids.length % 2 ? "far" : "farther"),
          containers: [node.shell(call, { image })],
        };
        uids[Number(name.slice(2)) - 1] = (
          await pods.client.create(resources.pods, pods.manifest(name, spec))
        ).metadata.uid;
        const pod = await pods.until(name, ({ status }) => {
          const owner = owners.get(status?.podIP ?? "");
          if (status?.podIP && owner !== name) {
            if (owner) twice.push(`${status.podIP} is ${owner}'s and ${name}'s`);
            owners.set(status.podIP, name);
          }
          return isTerminal(status?.phase);
        });
        owners.delete(pod.status!.podIP!);
        expect(firstContainer(pod)?.state?.terminated).toMatchObject({
          exitCode: 0,
          message: `web ${pod.status?.podIP}\n`,
        });
        await pods.client.delete(resources.pods, { namespace: pods.namespace, name });
      }
    }
    let isOver = false;
    const churn = Promise.all(Array.from({ length: lanes }, lane)).finally(() => (isOver = true));
    churn.catch(() => {});

    const faults = new Map<string, () => unknown>(
      Object.keys(hub()).map((name) => [name, () => signalProcess(hub()[name]!.pid, "SIGKILL")]),
    );
    faults.set("farlet", () => farlet.kill().then(() => farlet.start()));
    for (const { log } of slurm ? jobHelpers(lasting[1]) : []) {
      const name = log.slice(log.lastIndexOf("/"));
      const kill = ({ pid, log: own }: { pid: number; log: string }) =>
        own.endsWith(name) && signalProcess(pid, "SIGKILL");
      faults.set(`a job's ${name}`, () => lasting.flatMap(jobHelpers).forEach(kill));
    }
    let made = 0;
    for (let round = 0; round === 0 || !isOver; round++) {
      const order = (name: string) => shortHash(`${seed} ${round} ${name}`);
      for (const name of [...faults.keys()].sort((a, b) => order(a).localeCompare(order(b)))) {
        await faults.get(name)!();
        made++;
        await sleep(2000);
        await eventually(() => Object.values(hub()).every((one) => one && isAlive(one))).toBe(true);
        await eventually(lines).toBeGreaterThan(await lines());
      }
    }
    await churn;
    console.log(`${provider}, seed ${seed}: ${count} pods, ${made} faults`);

    expect(twice).toEqual([]);
    await eventually(() => uids.flatMap(processesNaming)).toEqual([]);
    await eventually(() => uids.flatMap((uid) => jobHelpers({ metadata: { uid } } as never))).toEqual([]);
    await eventually(held).toMatchObject({ links: before.links, routes: before.routes });
    await eventually(() => held().descriptors).toBeLessThanOrEqual(before.descriptors);
    // Had one address been lost, these would not all start.
    const last = Array.from({ length: 13 - lasting.length }, (_, index) => `last-${index}`);
    await Promise.all(last.map((name) => pods.apply(name, { ...quick, containers: [node.shell("sleep 600")] })));
    const running = await Promise.all([...last, "web", "talker"].map((name) => pods.ready(name)));
    expect(new Set(running.map(({ status }) => status?.podIP)).size).toBe(13);
    await pods.apply("too-many", { ...quick, containers: [node.shell("true")] });
    await pods.until("too-many", (pod) => firstContainer(pod)?.state?.waiting?.message?.includes("Every address"));
    await pods.kubectl(["delete", "pod", last[0]]);
    await pods.phase("too-many", "Succeeded");
  });
});
