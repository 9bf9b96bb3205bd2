// Two clusters with a real kubelet each and the same pod range, joined by the recipe of docs/guides/cluster-network.md.

import { execFile, execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { between } from "../support/between.ts";
import { cluster, ownCluster, temporaryDir, uniqueName, type Cluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { startFarlet } from "../support/farlet.ts";
import { startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { findNft } from "../support/kubelet-parts.ts";
import { missingForKubelet, startKubelet } from "../support/kubelet.ts";
import { measuredPods } from "../support/node-stats.ts";
import { peer, type Peering } from "../support/peering.ts";
import { shell } from "../support/pods.ts";
import { nodeIs, running } from "../support/remote-node.ts";

type Kubelet = Awaited<ReturnType<typeof startKubelet>>;

const example = (name: string) => join(import.meta.dirname, "../../examples", name);
const missing = missingForKubelet();
const cleanups: (() => unknown)[] = [];
let remote: Cluster;
let west: Peering;
let near: Kubelet;
let far: Kubelet;
let image: string;
let tools: NodeJS.ProcessEnv;

async function findTools() {
  const cache = cacheDir(process.env);
  const [nft, ...programs] = await Promise.all([
    findNft(),
    debianProgram(cache, "wireguard-go", "wireguard-go"),
    debianProgram(cache, "wireguard-tools", "wg"),
  ]);
  const folders = [nft.program, ...programs, cluster.kubectlPath].map((path) => dirname(path));
  return { PATH: [...folders, process.env.PATH].join(":"), LD_LIBRARY_PATH: nft.libraries };
}

beforeAll(async () => {
  if (missing) return;
  const plane = await ownCluster();
  cleanups.unshift(() => plane.stop());
  remote = plane;
  const registry = await startRegistry();
  cleanups.unshift(registry.stop);
  image = (await registry.push("busybox:1")).reference;
  tools = await findTools();
  async function addNode(target: Cluster) {
    const kubelet = await startKubelet({ ...target, kubectl: target.kubectlPath }, registry, uniqueName("kubelet"));
    cleanups.unshift(kubelet.stop, () => target.kubectl(["delete", "node", kubelet.node]));
    return kubelet;
  }
  near = await addNode(cluster);
  far = await addNode(remote);
  west = await peer(remote, { network: "tunnel", nodeStats: true });
  cleanups.unshift(west.stop);
}, 900_000);

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

async function on({ enter: [program, ...args] }: Kubelet, command: string[], env: NodeJS.ProcessEnv = {}) {
  await promisify(execFile)(program, [...args, ...command], { env: { ...tools, ...env }, timeout: 60_000 });
}

/** Each node is its cluster's gateway. A link between the two stands for the network that the tunnel crosses. */
async function prepareGateways() {
  const ends = [near, far].map(({ holder }) => ["name", "wan", "netns", String(holder)]);
  execFileSync("ip", ["link", "add", ...ends[0], "type", "veth", "peer", ...ends[1]]);
  const wg = (verb: string, input = "") => execFileSync("wg", [verb], { env: tools, input, encoding: "utf8" }).trim();
  async function prepare(kubelet: Kubelet, address: string, alias: string) {
    await on(kubelet, ["sh", "-ec", `ip address add ${address}/30 dev wan; ip link set wan up`]);
    const [key, keyFile] = [wg("genkey"), join(temporaryDir(), "key")];
    writeFileSync(keyFile, key, { mode: 0o600 });
    return { kubelet, address, alias, keyFile, publicKey: wg("pubkey", key) };
  }
  return Promise.all([prepare(near, "198.51.100.1", "10.70.0.0/16"), prepare(far, "198.51.100.2", "10.71.0.0/16")]);
}

type Gateway = Awaited<ReturnType<typeof prepareGateways>>[0];

function tunnelUp(own: Gateway, other: Gateway) {
  return on(own.kubelet, [example("tunnel-up.sh")], {
    PODS: "10.88.0.0/16",
    ALIAS: own.alias,
    KEY_FILE: own.keyFile,
    PEER: other.address,
    PEER_ALIAS: other.alias,
    PEER_KEY: other.publicKey,
  });
}

async function reportState() {
  const env = { KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: join(cluster.dir, "kubectl-cache") };
  await on(near, [example("tunnel-state.sh"), west.node], env);
  return cluster.kubectl(["get", "tunnelendpoint", west.node, "-o", "jsonpath={.status.state}"]);
}

/** It tells its name and the caller's address, and serves a file that is far larger than a packet. */
function server(name: string) {
  const script = `mkdir -p /www/cgi-bin; cd /www; head -c 5000000 /dev/urandom >large
printf '#!/bin/sh\\necho; echo ${name} sees $REMOTE_ADDR' >cgi-bin/who; chmod +x cgi-bin/who
exec httpd -f -p 0.0.0.0:8080`;
  return shell(script, { image, readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 } });
}

test("with equal pod ranges, pods connect both ways at the addresses shown", async (context) => {
  needs(context, missing);
  const { pods } = west;
  const [home, away] = await prepareGateways();
  await nodeIs(west, "NoTunnel");
  const input = readFileSync(example("tunnel.yaml"), "utf8").replace("name: west", `name: ${west.node}`);
  await cluster.kubectl(["apply", "-f", "-"], { input });
  expect(await reportState()).toBe("Error");
  await tunnelUp(home, away);
  expect(await reportState()).toBe("Connecting");
  await nodeIs(west, "TunnelDown");
  await tunnelUp(away, home);
  await eventually(reportState).toBe("Connected");
  await nodeIs(west, "KubeletReady");

  const nodeSelector = { "kubernetes.io/hostname": near.node };
  await pods.apply("here", { nodeSelector, containers: [server("here")] }, { labels: { app: "here" } });
  await pods.kubectl(["expose", "pod", "here", "--port=8080"]);
  const there = await running(west, "there", { containers: [server("there")] });
  // Each is the first pod of its node, so only the aliases tell them apart.
  expect([(await pods.ready("here")).status!.podIP, there.status!.podIP]).toEqual(["10.88.0.2", "10.88.0.2"]);

  const copied = () => west.kubectl(["get", "endpointslices", "-o", "jsonpath={.items[*].endpoints[*].addresses[*]}"]);
  await eventually(copied).not.toBe("");
  const shown = { here: await copied(), there: (await pods.get("there"))!.status!.podIP };
  expect(shown).toEqual({ here: "10.70.0.2", there: "10.71.0.2" });

  const exec = (pod: string, script: string) => pods.kubectl(["exec", pod, "--", "sh", "-c", script]);
  for (const [from, to] of [["here", "there"] as const, ["there", "here"] as const]) {
    const get = `wget -qO- http://${shown[to]}:8080`;
    expect(await exec(from, `${get}/cgi-bin/who`)).toBe(`${to} sees ${shown[from]}\n`);
    expect(await exec(from, `${get}/large | sha256sum`)).toBe(await exec(to, "sha256sum </www/large"));
  }
});

// It shares the clusters, and needs the node that the test above has made Ready.
test("a remote node whose summary fails loses no other node's figures", async (context) => {
  needs(context, missing);
  const farlet = await startFarlet(remote, { providers: [{ type: "simulated", node: "mute" }] });
  context.onTestFinished(() => farlet.stop());
  await remote.kubectl(["cordon", far.node]);
  expect((await running(west, "unmeasured")).spec.nodeName).toBe("mute");
  // The API server will not proxy to this node, which is on loopback.
  expect((await remote.tryKubectl(["get", "--raw", "/api/v1/nodes/mute/proxy/stats/summary"])).code).toBe(1);

  const { name, namespace, uid } = (await west.pods.get("there"))!.metadata;
  expect((await west.find(resources.pods, name))!.metadata.namespace).not.toBe(namespace);
  await eventually(() => measuredPods(west)).toMatchObject([
    {
      podRef: { name, namespace, uid },
      containers: [{ name: "c", memory: { workingSetBytes: between(1, 2 ** 26) } }],
    },
  ]);
});
