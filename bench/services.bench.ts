// Ten times the Services: how long until a pod on `local` reaches the last of them, and until `cluster` has copied them all.
// The floor is the time that Kubernetes itself takes to make them and their EndpointSlices. A second series leaves that time out.

import { test } from "vitest";
import { signalProcess } from "../src/host/process-identity.ts";
import * as resources from "../src/kube/api/resources.ts";
import { cluster } from "../test/support/cluster.ts";
import { useContainerNode } from "../test/support/container-fixture.ts";
import { eventually } from "../test/support/eventually.ts";
import { peer } from "../test/support/peering.ts";
import { workspace, type Workspace } from "../test/support/pods.ts";
import { withDescendants } from "../test/support/processes.ts";
import { useRemoteCluster } from "../test/support/remote-fixture.ts";
import { cpuSeconds, mebibytes, seconds, summarize } from "./support/figures.ts";
import { inLanes } from "./support/lanes.ts";
import { rounds, size } from "./support/size.ts";

const few = size("SERVICES", 100, 2);
const counts = [few, 10 * few];
const labels = { app: "served" };
const node = useContainerNode();
const remote = useRemoteCluster(() => [{ type: "simulated", node: "sim" }]);

interface Trial {
  what: string;
  /** farlet's process. The floor has none. */
  pid?: number;
  pods: Workspace;
  count: number;
  /** Resolves once all the Services work. */
  done: (last: string, made: number) => Promise<unknown>;
  /** Resolves once they have left no trace. */
  cleared?: () => Promise<unknown>;
}

/** Stops farlet and its helpers during `work`, so that they meet all its changes at once. */
async function whileStopped(pid: number, work: () => Promise<unknown>) {
  const stopped = withDescendants([pid]);
  for (const one of stopped) signalProcess(one.pid, "SIGSTOP");
  try {
    await work();
  } finally {
    for (const one of stopped) signalProcess(one.pid, "SIGCONT");
  }
}

async function measure({ what, pid, pods: { client, namespace }, count, done, cleared }: Trial) {
  const spec = { selector: labels, ports: [{ port: 80, targetPort: 8080 }] };
  const slices = async () => (await client.list(resources.endpointSlices, { namespace })).items.length;
  let serial = 0;

  async function round(made: number, backlog: boolean) {
    const prefix = `s-${serial++}`;
    const names = (index: number) => ({ namespace, name: `${prefix}-${index}` });
    const create = () => inLanes(made, (index) => client.create(resources.services, { metadata: names(index), spec }));
    const cpuBefore = pid ? cpuSeconds(pid) : 0;
    if (backlog) await whileStopped(pid!, () => create().then(() => eventually(slices, 600_000, 1000).toBe(made)));
    const time = await seconds(async () => {
      if (!backlog) await create();
      await done(names(made - 1).name, made);
    });
    const cpu = pid ? cpuSeconds(pid) - cpuBefore : 0;
    const memory = withDescendants(pid ? [pid] : []).reduce((sum, one) => sum + mebibytes(one.pid, "Pss"), 0);
    await inLanes(made, (index) => client.delete(resources.services, names(index)));
    await eventually(slices, 600_000, 1000).toBe(0);
    await cleared?.();
    return { time, cpu, memory };
  }

  // Without a warm-up the smaller count would bear the cost of cold code, and flatter the larger.
  await round(few, false);
  for (const backlog of pid ? [false, true] : [false]) {
    const results: Awaited<ReturnType<typeof round>>[] = [];
    while (results.length < rounds) results.push(await round(count, backlog));
    const of = (figure: "time" | "cpu" | "memory") => results.map((result) => result[figure]);
    const own = `, ${summarize(of("cpu"), "s")} of farlet's CPU, ${summarize(of("memory"), "MiB", 0)} with its helpers`;
    const since = backlog ? "once Kubernetes has made them" : "with their creation";
    console.log(`${count} Services ${what}, ${since}: ${summarize(of("time"), "s")}${pid ? own : ""}`);
  }
}

test.for(counts)("%i Services on local", async (count) => {
  const pods = await workspace(cluster, node.node);
  const serve = "trap exit TERM; echo served >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait";
  await pods.apply("served", { containers: [node.shell(serve)] }, { labels });
  await pods.ready("served");
  const fetch = async (name: string) =>
    (await pods.tryKubectl(["exec", "served", "--", "wget", "-qO-", `http://${name}`])).stdout;
  const done = (last: string) => eventually(() => fetch(last), 600_000, 200).toBe("served\n");
  await measure({ what: "on local", pid: node.farlet.child!.pid!, pods, count, done });
  await pods.kubectl(["delete", "pod", "served"]);
  pods.close();
});

test.for(counts)("%i Services without farlet", async (count) => {
  await node.farlet.kill("SIGTERM");
  const pods = await workspace(cluster, node.node);
  const { client, namespace } = pods;
  const slicesOf = async (name: string) =>
    (await client.list(resources.endpointSlices, { namespace, labelSelector: `kubernetes.io/service-name=${name}` }))
      .items;
  const done = (last: string) => eventually(() => slicesOf(last), 600_000, 200).not.toEqual([]);
  await measure({ what: "without farlet", pods, count, done });
  pods.close();
});

test.for(counts)("%i Services through cluster", async (count) => {
  await node.farlet.kill("SIGTERM");
  const west = await peer(remote.cluster, { network: "direct" });
  await west.pods.apply("served", { containers: [{ name: "c", image: "none" }] }, { labels });
  await west.pods.ready("served");
  const namespace = await west.there();
  const copied = async () => (await west.client.list(resources.services, { namespace })).items.length;
  await measure({
    what: "through cluster",
    pid: west.farlet.child!.pid!,
    pods: west.pods,
    count,
    async done(last, made) {
      await eventually(() => west.find(resources.services, last), 600_000, 200).toBeDefined();
      await eventually(copied, 600_000, 200).toBe(made);
    },
    cleared: () => eventually(copied, 600_000, 1000).toBe(0),
  });
  await west.stop();
});
