import { totalmem } from "node:os";
import { expect, test } from "vitest";
import { nodes } from "../../../src/kube/api/resources.ts";
import { between } from "../../support/between.ts";
import { cluster } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { adminOf, callKubelet } from "../../support/kubelet-port.ts";

const fixture = useContainerNode();
const admin = await adminOf(cluster);
const mebibyte = 2 ** 20;

/** Uses this much CPU time, however busy the host is. */
const burn = (seconds: number) =>
  `until read -r s </proc/self/stat; set -- $s; [ $((\${14} + \${15})) -ge ${seconds * 100} ]; do :; done`;
const idle = "exec sleep 1000";

interface Figures {
  cpu: { usageCoreNanoSeconds: number; usageNanoCores?: number };
  memory: { workingSetBytes: number };
}

async function scrape(path: string) {
  const { status } = await fixture.pods.client.get(nodes, { name: fixture.node });
  const { code, body } = await callKubelet(status!.daemonEndpoints!.kubeletEndpoint!.Port, path, admin);
  expect(code).toBe(200);
  return body;
}

/** Reads a pod's figures, and checks at each reading that no counter of it has fallen. */
function watch(name: string) {
  const highest = new Map<string, number>();
  const fallen: string[] = [];
  async function read() {
    const summary = JSON.parse(await scrape("/stats/summary"));
    const pod = summary.pods.find(({ podRef }: { podRef: { name: string } }) => podRef.name === name);
    const parts: [string, Figures][] = [
      ["node", summary.node],
      ["pod", pod],
      ...(pod?.containers ?? []).map((container: { name: string }) => [container.name, container]),
    ];
    const figures = parts.flatMap(([key, part]) => {
      if (!part?.cpu) return [];
      const seconds = part.cpu.usageCoreNanoSeconds / 1e9;
      if (seconds < (highest.get(key) ?? 0)) fallen.push(key);
      highest.set(key, seconds);
      return [
        [key, { seconds, rate: part.cpu.usageNanoCores, mebibytes: part.memory.workingSetBytes / mebibyte }] as const,
      ];
    });
    return Object.fromEntries(figures);
  }
  return { read, fallen };
}

test.concurrent("each container shows the CPU time and the memory that it took, and no other's", async () => {
  const { pods, shell } = fixture;
  await pods.apply("three", {
    containers: [
      // The work is done by children that have ended.
      shell(`(${burn(0.3)}); (${burn(0.3)}); echo done; ${idle}`, { name: "burns" }),
      // dd keeps its block while it waits for the pipe to be read.
      shell("dd if=/dev/zero bs=48M count=1 | sleep 1000", { name: "holds" }),
      shell(idle, { name: "idles" }),
    ],
  });
  const { read, fallen } = watch("three");
  await pods.ready("three");
  await eventually(async () => (await read()).burns?.seconds).toBeGreaterThan(0.5);
  await eventually(() => pods.logs("three", "-c", "burns")).toBe("done\n");
  await eventually(read).toMatchObject({
    burns: { seconds: between(0.58, 0.8), mebibytes: between(0.01, 4), rate: 0 },
    holds: { mebibytes: between(48, 52), rate: 0 },
    idles: { seconds: between(1e-9, 0.1), mebibytes: between(0.01, 4) },
    node: { mebibytes: between(48, totalmem() / mebibyte) },
  });
  const { pod, burns, holds, idles } = await read();
  expect(pod!.seconds).toBeCloseTo(burns!.seconds + holds!.seconds + idles!.seconds, 6);
  expect(await scrape("/metrics/resource")).toContain(
    `container_cpu_usage_seconds_total{container="burns",namespace="${pods.namespace}",pod="three"} ${burns!.seconds} `,
  );
  expect(fallen).toEqual([]);
});

test.concurrent("what an exec leaves behind counts once, and its time stays when it ends", async () => {
  const { pods, shell } = fixture;
  await pods.apply("execs", { containers: [shell("sleep 1000 & while :; do wait; done")] });
  await pods.ready("execs");
  const { read, fallen } = watch("execs");
  const script = `(${burn(0.5)}; echo done >&3; ${idle} 3>&-) 3>&1 >/dev/null 2>&1 & echo $! >/left; read _`;
  const exec = pods.spawnKubectl(["exec", "-i", "execs", "--", "sh", "-c", script]);
  const closed = new Promise((resolve) => exec.on("close", resolve));
  let output = "";
  exec.stdout.on("data", (chunk) => (output += chunk));
  await eventually(() => output).toBe("done\n");
  const counted = { c: { seconds: between(0.5, 0.75) } };
  expect(await read()).toMatchObject(counted);
  exec.stdin.end("\n");
  expect(await closed).toBe(0);
  expect(await read()).toMatchObject(counted);
  await pods.kubectl(["exec", "execs", "--", "sh", "-c", "kill $(cat /left)"]);
  expect(await read()).toMatchObject(counted);
  expect(fallen).toEqual([]);
});
