// What pods cost. It needs two hosts like `smallHosts`, an entry with `smallPool`, and farlet as this process's user.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { UsageReport } from "../../src/cli/usage/report.ts";
import { isTerminal } from "../../src/kube/api/pods.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import { between } from "./between.ts";
import { eventually } from "./eventually.ts";
import { runFarlet } from "./farlet.ts";
import { firstContainer } from "./pods.ts";
import { sharingTools } from "./sharing.ts";
import type { SlurmNode } from "./slurm-node.ts";

/** awk takes 32 MiB or more and frees them, mostly before the first sample. */
const spike = `exec awk 'BEGIN { s = "x"; for (i = 0; i < 25; i++) s = s s; s = ""; system("sleep 3") }'`;
const holder = "dd if=/dev/zero bs=24M count=1 | sleep 600";
const asks = (cpu: string, gpus?: string) => ({
  resources: { requests: { cpu, memory: "200Mi" }, limits: gpus ? { "nvidia.com/gpu": gpus } : {} },
});
const own = (flags = "--comment=own") => ({ annotations: { "slurm.farlet.io/flags": flags } });

function costOf({ metadata: { annotations = {} } }: Pod) {
  const read = (key: string) => Number.parseFloat(annotations[`slurm.farlet.io/${key}`] ?? "");
  const [cpuSeconds, gpuSeconds] = [read("cpu-hours") * 3600, read("gpu-hours") * 3600];
  return { wait: read("wait-seconds"), cpuSeconds, gpuSeconds, mebibytes: read("peak-memory") };
}

export function testUsage(node: SlurmNode, monitoringPort: number) {
  const { create, job, list, clear } = sharingTools(node);
  /** By name, each pod as the first write of its end left it. */
  const ends = new Map<string, Pod>();
  const watching = new AbortController();
  beforeAll(async () => {
    const { client, namespace } = node.pods;
    const { signal } = watching;
    const { resourceVersion } = await client.list(resources.pods, { namespace });
    const onEvent = (_: string, pod: Pod) => {
      const { metadata, status } = pod;
      if (isTerminal(status?.phase) && !ends.has(metadata.name)) ends.set(metadata.name, pod);
    };
    client.watch(resources.pods, { namespace, resourceVersion, signal, onEvent, timeoutSeconds: 3600 }).catch(() => {});
  });
  afterAll(() => watching.abort());

  async function endOf(prefix: string) {
    const find = () => [...ends.values()].find(({ metadata }) => metadata.name.startsWith(prefix));
    const look = async () => (find() ? "ended" : JSON.stringify((await list()).map(({ status }) => status)));
    await eventually(look).toBe("ended");
    return find()!;
  }
  const usage = (...flags: string[]) => runFarlet("usage", "-c", node.farlet.file, ...flags);
  const report = async (...flags: string[]) => JSON.parse((await usage("-o", "json", ...flags)).stdout) as UsageReport;

  /** Seconds of these many CPUs: at least `least`, and no more than lay between its wait and now, or its end. */
  function held(pod: Pod, cpus: number, least: number) {
    const finishedAt = Date.parse(firstContainer(pod)?.state?.terminated?.finishedAt ?? "") || Date.now();
    const life = (finishedAt + 1000 - Date.parse(pod.metadata.creationTimestamp!)) / 1000;
    return between(cpus * least, cpus * (life - costOf(pod).wait));
  }

  test("a pod ends with what it held: its whole job, or its part of a pool or a gang", async () => {
    expect(await usage()).toEqual({ code: 0, stdout: "No pod has finished.\n", stderr: "" });
    await create("whole", node.shell(spike, asks("500m", "1")), own("--exclusive --begin=now+3"));
    const whole = await endOf("whole");
    const [cpus, start, end] = await eventuallyEnded(await node.jobOf("whole"));
    expect(cpus).toBe(4);
    expect(costOf(whole)).toEqual({
      wait: between(2, 90),
      cpuSeconds: between(4 * 3, 4 * (end - start + 1)),
      gpuSeconds: expect.closeTo(costOf(whole).cpuSeconds / 2, 1),
      mebibytes: between(32, 200),
    });

    await create("pooled", node.shell(spike, asks("250m", "1")));
    await job("ganged", 2, node.shell(spike, asks("1500m")));
    const pooled = await endOf("pooled");
    expect(costOf(pooled)).toMatchObject({
      cpuSeconds: held(pooled, 0.25, 3),
      gpuSeconds: expect.closeTo(costOf(pooled).cpuSeconds * 4, 1),
      mebibytes: between(32, 200),
    });
    for (const member of [await endOf("ganged-0"), await endOf("ganged-1")])
      expect(costOf(member)).toMatchObject({ cpuSeconds: held(member, 1.5, 3), gpuSeconds: 0 });
  });

  async function eventuallyEnded(id: string) {
    await eventually(() => node.slurm.stateOf(id)).toMatch(/COMPLETED|FAILED|CANCELLED/);
    const [cpus = "", ...times] = (await node.slurm.run("squeue", "-h", "-t", "all", "-j", id, "-o", "%C %S %e"))
      .trim()
      .split(" ");
    return [Number(cpus), ...times.map((time) => Date.parse(time) / 1000)] as [number, number, number];
  }

  test("so does one that is deleted, is killed, or ends while farlet is down", async () => {
    const aged = `${holder} & ${holder} & sleep 8; echo aged; wait`;
    await create("deleted", node.shell(aged, asks("500m")));
    for (const name of ["killed", "unseen", "forced"]) await create(name, node.shell(aged, asks("1")), own());
    await create("queued", node.shell("true"), own("--hold"));
    for (const name of ["deleted", "killed", "unseen", "forced"])
      await eventually(() => node.pods.logs(name)).toContain("aged");
    await node.pods.kubectl(["delete", "pod", "deleted", "queued"]);
    const deleted = await endOf("deleted");
    expect(costOf(deleted)).toMatchObject({ cpuSeconds: held(deleted, 0.5, 8), mebibytes: between(48, 60) });

    const [killed, unseen] = [await node.jobOf("killed"), await node.jobOf("unseen")];
    await node.farlet.kill();
    await node.slurm.run("scancel", "--batch", "--signal=KILL", killed);
    await node.slurm.run("scancel", unseen);
    await node.pods.kubectl(["delete", "pod", "forced", "--force", "--grace-period=0"]);
    const jobs = { killed: await eventuallyEnded(killed), unseen: await eventuallyEnded(unseen) };
    await node.start();
    for (const [name, [, start, end]] of Object.entries(jobs)) {
      const cost = costOf(await endOf(name));
      expect(cost, name).toMatchObject({ cpuSeconds: between(7, end - start + 3), mebibytes: between(48, 60) });
    }
  });

  test("the totals count each pod once, after it has gone and whenever farlet is killed", async () => {
    await eventually(async () => (await report()).total.pods).toBe(8);
    const before = (await report()).total;
    for (let round = 0; round < 3; round++) {
      const names = [0, 1, 2].map((index) => `short-${round}-${index}`);
      await Promise.all(names.map((name) => create(name, node.shell("true", asks("500m")))));
      await Promise.all(names.map(endOf));
      await node.pods.kubectl(["delete", "pod", names[0]!, "--wait=false"]);
      await node.farlet.kill();
      await node.start();
    }
    await clear();
    const costs = [...ends].flatMap(([name, pod]) => (name.startsWith("short-") ? costOf(pod) : []));
    const sum = (key: "cpuSeconds" | "wait") => costs.reduce((all, cost) => all + cost[key], 0);
    const total = {
      ...before,
      pods: 17,
      cpuHours: expect.closeTo(before.cpuHours + sum("cpuSeconds") / 3600, 4),
      waitSeconds: expect.closeTo(before.waitSeconds + sum("wait"), 3),
    };
    const { namespace } = node.pods;
    await eventually(report).toEqual({ namespaces: [{ namespace, ...total }], total });

    const { cpuHours, gpuHours, waitSeconds, peakMemoryBytes } = (await report()).total;
    const metrics = await (await fetch(`http://127.0.0.1:${monitoringPort}/metrics`)).text();
    const series = new RegExp(`^farlet_usage_(\\w+)\\{entry="${node.prefix}",namespace="${namespace}"\\} (.+)`, "gm");
    expect(Object.fromEntries([...metrics.matchAll(series)].map(([, name, value]) => [name, Number(value)]))).toEqual({
      pods_total: 17,
      wait_seconds_total: waitSeconds,
      cpu_seconds_total: expect.closeTo(cpuHours * 3600),
      gpu_seconds_total: expect.closeTo(gpuHours * 3600),
      peak_memory_bytes: peakMemoryBytes,
    });
  });

  test("farlet usage needs neither a running farlet nor its state folder, and keeps to a period", async () => {
    await node.farlet.kill();
    const row = new RegExp(`^NAMESPACE .*\n${node.pods.namespace} +17 `);
    expect((await usage()).stdout).toMatch(row);
    const elsewhere = join(node.farlet.dir, "elsewhere.json");
    writeFileSync(
      elsewhere,
      JSON.stringify({ ...JSON.parse(readFileSync(node.farlet.file, "utf8")), stateDir: "new" }),
    );
    expect((await runFarlet("usage", "-c", elsewhere, "--since", "2020-01-01")).stdout).toMatch(row);
    expect((await usage("--until", "2020-01-01")).stdout).toBe("No pod has finished in that period.\n");
    expect(await usage("--since", "2020-01-02", "--until", "2020-01-01")).toMatchObject({ code: 2, stdout: "" });
    await node.start();
  });
}
