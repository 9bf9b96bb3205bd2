// What offloading costs, between two real control planes with `simulated` nodes behind the remote one.

import { loadavg } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, test } from "vitest";
import { childController } from "../src/async/abort.ts";
import { sleep } from "../src/async/time.ts";
import { parseQuantity } from "../src/kube/api/quantity.ts";
import * as resources from "../src/kube/api/resources.ts";
import type { Pod, PodSpec } from "../src/kube/api/types.ts";
import { Informer } from "../src/kube/runtime/informer.ts";
import { silentLogger as log } from "../src/telemetry/log.ts";
import { cluster as home, uniqueName } from "../test/support/cluster.ts";
import { eventually } from "../test/support/eventually.ts";
import { peer, type Peering } from "../test/support/peering.ts";
import { condition, workspace, type Workspace } from "../test/support/pods.ts";
import { useRemoteCluster } from "../test/support/remote-fixture.ts";
import { settledWork, workPerPod } from "./support/api-work.ts";
import { cpuSeconds, seconds, summarize } from "./support/figures.ts";
import { watchPods } from "./support/watched-pods.ts";

const starts = 41;
const replicas = Number(process.env.PODS ?? 2000);
const rounds = Number(process.env.ROUNDS ?? 3);
const containers = [{ name: "c", image: "none" }];
const isReady = (pod: Pod | undefined) => condition(pod, "Ready")?.status === "True";
const load = () => `load ${loadavg()[0].toFixed(1)}`;

const remote = useRemoteCluster(() => [
  { type: join(import.meta.dirname, "peers/slow-provider.js"), node: "sim", count: 20, capacity: { pods: "500" } },
]);
let west: Peering;
let sides: Record<"direct" | "offloaded", Workspace>;

beforeAll(async () => {
  west = await peer(remote.cluster, { network: "direct" });
  sides = { direct: await workspace(remote.cluster, "any"), offloaded: west.pods };
  // The first pod of a namespace also waits for its remote namespace.
  await west.pods.apply("first", { containers });
  await west.pods.ready("first");
});

afterAll(async () => {
  sides?.direct.close();
  await west?.stop();
});

/** Any node will do, and the real scheduler chooses it. */
function manifest(side: Workspace, name: string, spec: Partial<PodSpec> = {}) {
  return side.manifest(name, { containers, nodeSelector: {}, ...spec });
}

test("one pod at a time", async ({ onTestFinished }) => {
  const watching = childController();
  onTestFinished(() => watching.abort());
  const timers = [sides.direct, sides.offloaded].map((side) => {
    const until = watchPods(side, watching.signal);
    return async (spec: Partial<PodSpec>) => {
      const name = uniqueName("one");
      // What follows the pod before, such as its events, is not this one's.
      await sleep(100);
      const took = await seconds(() =>
        Promise.all([side.client.create(resources.pods, manifest(side, name, spec)), until(name, isReady)]),
      );
      return took * 1000;
    };
  });
  for (const [what, spec] of [
    ["with its token", {}],
    ["without a token", { automountServiceAccountToken: false }],
  ] as const) {
    const [direct, offloaded]: number[][] = [[], []];
    for (let round = 0; round < starts; round++) {
      direct.push(await timers[0](spec));
      offloaded.push(await timers[1](spec));
    }
    const added = offloaded.map((time, round) => time - direct[round]);
    const [a, b, c] = [direct, offloaded, added].map((times) => summarize(times, "ms", 0));
    console.log(`a pod ${what}: direct ${a}, offloaded ${b}, added ${c}; ${load()}`);
  }
});

/** Gives the seconds from the Deployment's creation until a watch has seen each of its pods Ready. */
async function deploy({ client, namespace }: Workspace, name: string, spec: PodSpec, more: object) {
  const watching = childController();
  const ready = new Set<string>();
  const onChange = (pod: Pod) => isReady(pod) && ready.add(pod.metadata.uid).size === replicas && watching.abort();
  const options = { namespace, labelSelector: `app=${name}`, shares: true, log, onChange };
  const informer = new Informer(client, resources.pods, options);
  const watched = informer.run(watching.signal);
  await informer.synced;
  const labels = { app: name };
  const deployment = {
    metadata: { namespace, name },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels: { ...labels, ...more } }, spec },
    },
  };
  return seconds(() => Promise.all([client.create(resources.deployments, deployment), watched]));
}

async function undeploy(side: Workspace, name: string) {
  await side.kubectl(["delete", "deployment", name]);
  const options = { namespace: side.namespace, labelSelector: `app=${name}` };
  while ((await side.client.list(resources.pods, options)).items.length > 0) await sleep(1000);
}

async function resume() {
  await west.farlet.start();
  const room = async () => {
    const node = await west.getNode();
    const isOpen = condition(node, "Ready")?.status === "True" && node?.spec?.taints?.length === 1;
    return isOpen ? Number(parseQuantity(node.status?.allocatable?.pods ?? "0") / 10n ** 9n) : 0;
  };
  await eventually(room).toBeGreaterThan(replicas);
}

test.for([{}, { seconds: "1" }])("one Deployment whose pods have the labels %o", async (labels) => {
  const work = () => Promise.all([home, remote.cluster].map(settledWork));
  const times = { direct: [] as number[], offloaded: [] as number[] };
  for (let round = 1; round <= rounds; round++) {
    for (const kind of ["direct", "offloaded"] as const) {
      const [side, name] = [sides[kind], uniqueName("many")];
      // Alone means alone: farlet would follow these pods to keep its offer.
      await (kind === "direct" ? west.farlet.kill("SIGTERM") : resume());
      const before = await work();
      const cpu = () => (kind === "direct" ? 0 : cpuSeconds(west.farlet.child!.pid!));
      const cpuBefore = cpu();
      const took = await deploy(side, name, manifest(side, name).spec, labels);
      times[kind].push(took);
      console.log(`${replicas} pods ${kind}: ${took.toFixed(1)} s; ${load()}`);
      const after = await work();
      for (const [i, where] of ["at home", "in the remote"].entries())
        console.log(`  for each pod, the API server ${where}: ${workPerPod(before[i], after[i], replicas)}`);
      console.log(`  for each pod, farlet at home: ${((1000 * (cpu() - cpuBefore)) / replicas).toFixed(1)} ms of CPU`);
      await undeploy(side, name);
    }
  }
  const ratios = times.offloaded.map((time, round) => time / times.direct[round]);
  console.log(`direct ${summarize(times.direct, "s", 1)}, offloaded ${summarize(times.offloaded, "s", 1)}`);
  console.log(`offloading takes ${summarize(ratios, "times as long")}`);
});
