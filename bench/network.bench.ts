// The pod network beside the host's own and beside bare wireguard-go, and what it costs a pod. Root builds the site.

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, test, type TestContext } from "vitest";
import { childController } from "../src/async/abort.ts";
import { sleep } from "../src/async/time.ts";
import { debianPackage } from "../src/dev/programs/debian.ts";
import { findHelper } from "../src/host/helpers/find.ts";
import { cacheDir } from "../src/host/program-cache.ts";
import * as resources from "../src/kube/api/resources.ts";
import type { Pod, PodSpec } from "../src/kube/api/types.ts";
import { newKeys } from "../src/pods/supervisor/network/wireguard.ts";
import { temporaryDir } from "../test/support/cluster.ts";
import { useContainerNode, type ContainerNode } from "../test/support/container-fixture.ts";
import { eventually } from "../test/support/eventually.ts";
import type { slurmWithTwoFarHosts } from "../test/support/far-host.ts";
import { withLibraries } from "../test/support/images.ts";
import { expectRolloutFailsNoRequest, hubProcesses } from "../test/support/pod-network.ts";
import { condition } from "../test/support/pods.ts";
import { freePort } from "../test/support/ports.ts";
import { processesNaming, withDescendants } from "../test/support/processes.ts";
import { useSite } from "../test/support/slurm-node.ts";
import { mebibytes, summarize } from "./support/figures.ts";
import { watchPods } from "./support/watched-pods.ts";

type Site = Awaited<ReturnType<typeof slurmWithTwoFarHosts>>;

const rounds = Number(process.env.ROUNDS || 5);
const startRounds = 21;
const idlePods = 10;
const quick = { terminationGracePeriodSeconds: 1 };

async function toolsImage({ registry }: ContainerNode) {
  const root = await debianPackage(cacheDir(process.env), "network-bench", {
    packages: ["iperf3", "sockperf"],
    withLibraries: true,
  });
  const libraries = join(root, "usr/lib", `${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`);
  const tools = ["iperf3", "sockperf"].map((name) =>
    withLibraries(`/bin/${name}`, `${root}/usr/bin/${name}`, libraries),
  );
  return (await registry.push("tools:1", { files: Object.assign({ "/tmp/": {} }, ...tools) })).reference;
}

/** A server and a client on each network. `places` are the nodes of the two. */
async function startPairs(node: ContainerNode, places: [string, string]) {
  const { pods } = node;
  const image = await toolsImage(node);
  const ports = [await freePort(), await freePort()];
  const serve = `iperf3 -s -p ${ports[0]} >/dev/null & sockperf server --tcp -p ${ports[1]} & trap exit TERM; wait`;
  const start = async (name: string, script: string, place: string, hostNetwork: boolean) => {
    const nodeSelector = { "kubernetes.io/hostname": place };
    const spec = { ...quick, hostNetwork, nodeSelector, containers: [node.shell(script, { image })] };
    await pods.apply(name, spec, { labels: { app: name } });
    return (await pods.ready(name)).status!.podIP!;
  };
  const [ofHost, ofPod] = await Promise.all([
    start("host-server", serve, places[0], true),
    start("pod-server", serve, places[0], false),
    start("host-client", "sleep 3600", places[1], true),
    start("pod-client", "sleep 3600", places[1], false),
  ]);
  const metadata = { namespace: pods.namespace, name: "server" };
  const spec = { selector: { app: "pod-server" }, ports: ports.map((port) => ({ name: `p${port}`, port })) };
  const ofService = (await pods.client.create(resources.services, { metadata, spec })).spec!.clusterIP!;
  return { ports, ofHost, ofPod, ofService };
}

/** The ways take turns. Each rate leaves out its first three seconds, in which a direct path is found. */
async function compare({ pods }: ContainerNode, ports: number[], ways: Record<string, [client: string, to: string]>) {
  const figures = Object.entries(ways).map(([name, way]) => ({
    name,
    way,
    rates: [] as number[],
    trips: [] as number[],
  }));
  for (let round = 0; round < rounds; round++) {
    for (const {
      way: [client, to],
      rates,
      trips,
    } of figures) {
      const run = (line: string) => pods.kubectl(["exec", client, "--", ...line.split(" ")]);
      await eventually(() => run(`nc ${to} ${ports[1]} -e true`)).toBe("");
      const { end } = JSON.parse(await run(`iperf3 --json -c ${to} -p ${ports[0]} --omit 3 --time 4`));
      rates.push(end.sum_received.bits_per_second / 1e6);
      const report = await run(`sockperf ping-pong --tcp -i ${to} -p ${ports[1]} --time 2 --full-rtt`);
      trips.push(Number(/percentile 50.000 = +([\d.]+)/.exec(report)![1]));
    }
  }
  for (const { name, rates, trips } of figures)
    console.log(`${name}: ${summarize(rates, "Mbit/s", 0)}, a round trip in ${summarize(trips, "µs", 0)}`);
}

/** What a pod's own network adds to its start and to its memory, beside a pod with `hostNetwork`. */
async function measureCosts(
  node: ContainerNode,
  { onTestFinished }: TestContext,
  began: (pod: Pod) => Promise<number> | undefined,
) {
  const { pods } = node;
  const watching = childController();
  onTestFinished(() => watching.abort());
  const until = watchPods(pods, watching.signal);
  const containers = [node.shell("trap exit TERM; sleep 600 & wait")];
  const create = (name: string, more: Partial<PodSpec>) =>
    pods.client.create(resources.pods, pods.manifest(name, { containers, ...more }));
  const ready = (name: string) => until(name, (pod) => condition(pod, "Ready")?.status === "True");
  async function remove(name: string) {
    await pods.client.delete(resources.pods, { namespace: pods.namespace, name });
    await until(name, (pod) => !pod);
  }
  const kinds = [true, false].map((hostNetwork) => ({
    hostNetwork,
    name: hostNetwork ? "host" : "pod",
    starts: [] as number[],
  }));
  for (let round = 0; round <= startRounds; round++) {
    for (const { hostNetwork, name, starts } of kinds) {
      const from = performance.now();
      const pod = await create(`${name}-${round}`, { hostNetwork });
      const [waited] = await Promise.all([began(pod), ready(pod.metadata.name)]);
      starts.push((performance.now() - (waited ?? from)) / 1000);
      await remove(pod.metadata.name);
    }
  }
  for (const { hostNetwork, name, starts } of kinds) {
    const names = Array.from({ length: idlePods }, (_, index) => `idle-${name}-${index}`);
    await Promise.all(names.map((one) => create(one, { hostNetwork })));
    const idle = await Promise.all(names.map(ready));
    await sleep(10_000);
    const memory = idle.map((pod) =>
      withDescendants(processesNaming(pod!.metadata.uid)).reduce((sum, { pid }) => sum + mebibytes(pid, "Pss"), 0),
    );
    // The first round pulls the image.
    console.log(`${name} network: Ready in ${summarize(starts.slice(1), "s", 3)}, PSS ${summarize(memory, "MiB", 1)}`);
    await Promise.all(names.map(remove));
  }
}

/** Gives the address of the first host, on a link that only wireguard-go serves. */
async function bareTunnel({ far, farther }: Site) {
  const ends = [far, farther].map((host, index) => ({
    host,
    ...newKeys(),
    dir: temporaryDir(),
    address: `192.0.2.${index + 1}`,
  }));
  for (const [index, { host, privateKey, dir, address }] of ends.entries()) {
    const other = ends[1 - index];
    const run = [
      "unshare",
      "--mount",
      "sh",
      "-ec",
      'mount --bind "$0" /run; exec "$1" -f bare',
      dir,
      findHelper("wireguard-go"),
    ];
    // It ends with its host.
    spawn(host.command[0], [...host.command.slice(1), ...run], { stdio: "ignore" }).unref();
    const socket = join(dir, "wireguard/bare.sock");
    await eventually(() => existsSync(socket)).toBe(true);
    const peer = `public_key=${other.publicKey}\nendpoint=${other.host.address}:51820\nallowed_ip=${other.address}/32`;
    await text(connect(socket).end(`set=1\nprivate_key=${privateKey}\nlisten_port=51820\n${peer}\n\n`));
    host.exec("sh", "-ec", `ip address add ${address}/24 dev bare; ip link set bare up`);
  }
  return ends[0].address;
}

function printHub(stateDir: string, entry: string) {
  const parts = Object.entries(hubProcesses(stateDir, entry)).map(
    ([name, one]) => `${name} ${mebibytes(one!.pid, "Pss").toFixed(0)}`,
  );
  console.log(`the hub's PSS in MiB: ${parts.join(", ")}`);
}

describe("one host", () => {
  const node = useContainerNode({}, {}, { asNobody: true });
  test("costs", async (context) => {
    await measureCosts(node, context, () => undefined);
    printHub(node.farlet.stateDir, node.node);
  });
  test("a rollout of servers that end at once", () => expectRolloutFailsNoRequest(node, { preStop: false }));
  test("rates", async () => {
    const { ports, ofHost, ofPod, ofService } = await startPairs(node, [node.node, node.node]);
    await compare(node, ports, {
      "the host's network": ["host-client", ofHost],
      "pod to pod": ["pod-client", ofPod],
      "through a Service": ["pod-client", ofService],
    });
  });
});

describe("two hosts", () => {
  const node = useSite();
  test("costs", async (context) => {
    // From the job's own start, since Slurm starts jobs once a second.
    async function jobBegan({ metadata }: Pod) {
      while (node.filesOf({ metadata } as Pod).length < 2) await sleep(5);
      return performance.now();
    }
    await measureCosts(node, context, jobBegan);
    printHub(node.farlet.stateDir, node.prefix);
  });
  test("a rollout of servers that end at once", () => expectRolloutFailsNoRequest(node, { preStop: false }));
  test("rates", async () => {
    const { ports, ofHost, ofPod, ofService } = await startPairs(node, [
      `${node.prefix}-far`,
      `${node.prefix}-farther`,
    ]);
    await compare(node, ports, {
      "the hosts' network": ["host-client", ofHost],
      "bare wireguard-go": ["host-client", await bareTunnel(node.slurm)],
      "pod to pod": ["pod-client", ofPod],
      "through a Service, and so the hub": ["pod-client", ofService],
    });
  });
});
