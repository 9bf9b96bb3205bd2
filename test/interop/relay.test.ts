// Farlets on a host that has only loopback and a way to the API server, and the gateway as pods of two real kubelets.

import { execFile, execFileSync, spawn, type ChildProcess } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { connect } from "node:tls";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import type { ConfigInput } from "../../src/index.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { RelayLink } from "../../src/relay/link.ts";
import { endpointOf, relayCondition, relayName, sessionLabel } from "../../src/relay/protocol.ts";
import { silentLogger } from "../../src/telemetry/log.ts";
import { temporaryDir } from "../support/cluster.ts";
import { testStreams } from "../support/container-streams.ts";
import { eventually } from "../support/eventually.ts";
import { applyManifests, farletCommand, FarletProcess } from "../support/farlet.ts";
import { pushGatewayImage } from "../support/gateway-image.ts";
import { apptainerPath, startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { startKubeletCluster, type KubeletCluster } from "../support/kubelet-cluster.ts";
import { findNft } from "../support/kubelet-parts.ts";
import { relay as forward } from "../support/kubelet-relay.js";
import { missingForKubelet } from "../support/kubelet.ts";
import type { Nobody } from "../support/nobody.ts";
import { webServer, webService } from "../support/pod-network.ts";
import { clientOf, condition, shell, workspace, type Workspace } from "../support/pods.ts";
import { freePort } from "../support/ports.ts";

const missing = missingForKubelet();
const cleanups: (() => unknown)[] = [];
const inGateway = ["-n", "farlet-gateway"];
const ofRelay = ["-l", `app.kubernetes.io/name=${relayName}`];
let cluster: KubeletCluster;
let host: Awaited<ReturnType<typeof hiddenHost>>;
let farlet: FarletProcess;
let pods: Workspace;
let config: ConfigInput;
let [image, gatewayImage] = ["", ""];

/** A network namespace with no link. Its only way out is a process that passes on the given ports of loopback. */
async function hiddenHost(ports: number[]) {
  const dir = temporaryDir();
  const pairs = ports.map((port) => [port, join(dir, `${port}.sock`)] as const);
  const servers = await Promise.all(pairs.map(([port, path]) => forward(path, port)));
  const holder = spawn("unshare", ["--net", "sh", "-ec", "ip link set lo up; echo ready; exec cat"]);
  await once(createInterface(holder.stdout), "line");
  const node = ["nsenter", `--target=${holder.pid}`, "--net", process.execPath];
  const program = fileURLToPath(new URL("../support/kubelet-relay.js", import.meta.url));
  let uplink!: ChildProcess;
  const open = () => void (uplink = spawn(node[0], [...node.slice(1), program, JSON.stringify(pairs)]));
  const cut = () => uplink.kill("SIGKILL") && once(uplink, "close");
  open();
  return {
    user: { node, env: process.env, dist: dirname(dirname(farletCommand)), give() {} } as unknown as Nobody,
    open,
    cut,
    signal: (name: NodeJS.Signals) => uplink.kill(name),
    run: (...args: string[]) =>
      new Promise<string>((resolve) =>
        execFile(node[0], [...node.slice(1), farletCommand, ...args], (_, out, errors) => resolve(out + errors)),
      ),
    async remove(this: void) {
      await cut();
      holder.stdin.end();
      for (const server of servers) server.close();
    },
  };
}

const container = (script: string, more = {}) => shell(script, { image, ...more });
const nodeOf = (name = "here") => pods.client.get(resources.nodes, { name });
const connected = async (name = "here") => condition(await nodeOf(name), relayCondition);
const sessionOf = async (name = "here") => (await nodeOf(name)).metadata?.labels?.[sessionLabel];
const doctor = (of = farlet) => host.run("doctor", "-c", of.file, "--admin-kubeconfig", cluster.kubeconfig);

async function kubectl(...args: string[]) {
  const { stdout, stderr } = await pods.tryKubectl(args);
  return stdout + stderr;
}

const health = (name: string) => kubectl("get", "--raw", `/api/v1/nodes/${name}/proxy/healthz`);

/** Resolves once a line has come. */
async function follow() {
  const child = pods.spawnKubectl(["logs", "-f", "talker"]);
  onTestFinished(() => void child.kill());
  let said = "";
  child.stdout.on("data", (chunk) => (said += chunk));
  await eventually(() => said).toContain("hello");
  return { said: () => said, hasEnded: () => child.exitCode !== null };
}

async function allWorks() {
  for (const node of ["here", "plain"]) await eventually(() => connected(node)).toMatchObject({ status: "True" });
  await eventually(() => kubectl("logs", "talker")).toContain("hello\n");
  await eventually(() => kubectl("exec", "plain", "--", "echo", "yes")).toBe("yes\n");
  const probe = ["-n", "shop", "run", "probe", "--image=none", "--dry-run=server", "-o=jsonpath={.spec.nodeSelector}"];
  await eventually(() => kubectl(...probe)).toBe('{"farlet.io/entry":"here"}');
}

function another(more: ConfigInput) {
  const other = new FarletProcess(cluster, { ...more, kubelet: { relay: true, ...more.kubelet } }, host.user);
  onTestFinished(() => other.dispose());
  return other;
}

beforeAll(async () => {
  if (missing) return;
  const registry = await startRegistry();
  cleanups.unshift(registry.stop);
  const starting = startKubeletCluster(registry);
  cleanups.unshift(async () => (await starting).stop());
  [cluster, gatewayImage] = await Promise.all([starting, pushGatewayImage(registry)]);
  image = (await registry.push("busybox:1", {})).reference;
  host = await hiddenHost([cluster.server, `http://${registry.host}`].map((url) => Number(new URL(url).port)));
  cleanups.unshift(host.remove);

  const here = { type: "local", node: "here", runtime: "apptainer", apptainer: await apptainerPath() };
  const plain = { type: "local", node: "plain", runtime: "process", network: "host" };
  config = { providers: [here, plain], admission: { port: await freePort() }, kubelet: { relay: true } };
  // Nothing has this port where the API server runs.
  farlet = new FarletProcess(cluster, { providers: [here], kubelet: { ports: await freePort() } }, host.user);
  cleanups.unshift(() => farlet.dispose());
  [pods] = await Promise.all([workspace(cluster, "here"), farlet.start()]);
  cleanups.unshift(
    () => pods.kubectl(["delete", "pods", "--all", "--grace-period=1", "--timeout=60s"]),
    () => pods.close(),
  );
  await pods.apply("talker", {
    containers: [container("echo hello; mkfifo /tmp/say; while :; do cat /tmp/say; done")],
  });
  await pods.ready("talker");
  await cluster.kubectl(["create", "namespace", "shop"]);
  await cluster.kubectl(["label", "namespace", "shop", "farlet.io/provider=here"]);
});

beforeEach((context) => {
  needs(context, missing);
  context.onTestFailed(async () => {
    const logs = await kubectl(...inGateway, "logs", "--tail=20", ...ofRelay);
    console.error(await kubectl(...inGateway, "get", "pods,events"), logs, farlet.log.slice(-3000));
  });
});

afterAll(async () => {
  const failures: unknown[] = [];
  for (const cleanup of cleanups) await Promise.resolve(cleanup()).catch((error) => failures.push(error));
  expect(failures).toEqual([]);
});

test("without the key a pod runs, its logs fail, and doctor names the key", async () => {
  expect(await kubectl("logs", "talker")).toContain("connection refused");
  expect(await doctor()).toMatch(/^failed +call to a kubelet port .*kubelet\.relay$/m);
});

test("without a relay the nodes are Ready, and they and doctor say what to install", async () => {
  await farlet.kill("SIGTERM");
  farlet.configure(cluster, config);
  await farlet.start();
  const advice = 'the namespace farlet-gateway has no relay: apply "farlet manifests --gateway"';
  expect(await connected()).toMatchObject({ status: "False", reason: "NotConnected", message: advice });
  expect(await doctor()).toMatch(new RegExp(`^failed +relay +${advice}$`, "m"));
  const nodeSelector = { "kubernetes.io/hostname": "plain" };
  await pods.apply("plain", { nodeSelector, containers: [shell("exec sleep 3600")] });
  await pods.ready("plain");
});

test("with the gateway installed, logs, exec and the webhooks come through a real node's address", async () => {
  await applyManifests(cluster, "--gateway", "--image", gatewayImage);
  await allWorks();
  expect(cluster.kubelets.map(({ address }) => address)).toContain(endpointOf(await nodeOf())?.address);
  expect(await doctor()).toMatch(/^ok +relay .*^ok +call to a kubelet port/ms);
});

test("logs are followed, files are copied, and metrics are served", async () => {
  const log = await follow();
  await pods.kubectl(["exec", "talker", "--", "sh", "-c", "echo later >/tmp/say"]);
  await eventually(log.said).toBe("hello\nlater\n");

  const [dir, bytes] = [temporaryDir(), randomBytes(3_000_000)];
  writeFileSync(join(dir, "sent"), bytes);
  await pods.kubectl(["cp", join(dir, "sent"), "talker:/tmp/file"]);
  await pods.kubectl(["cp", "talker:/tmp/file", join(dir, "back")]);
  expect(readFileSync(join(dir, "back")).equals(bytes)).toBe(true);

  const metrics = await kubectl("get", "--raw", "/api/v1/nodes/here/proxy/metrics/resource");
  expect(metrics).toMatch(/^container_memory_working_set_bytes\{.*pod="talker"/m);
});

describe.skipIf(missing)("streams", () => {
  testStreams({
    shell: container,
    get pods() {
      return pods;
    },
    get plane() {
      return cluster;
    },
  });
});

test("the port shows farlet's own certificate, and refuses a caller without credentials", async () => {
  const { address, port } = endpointOf(await nodeOf())!;
  const { cert } = JSON.parse(readFileSync(join(farlet.stateDir, "kubelet-certificate.json"), "utf8"));
  const socket = connect({ host: address, port, rejectUnauthorized: false });
  await once(socket, "secureConnect");
  expect(socket.getPeerX509Certificate()?.toString().trim()).toBe(cert.trim());
  socket.write("GET /pods HTTP/1.1\r\nHost: here\r\n\r\n");
  expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 401/);
  socket.destroy();
});

test("another session gets no node's calls by asking for them", async () => {
  const [client, ending] = [await clientOf(cluster), new AbortController()];
  onTestFinished(() => (ending.abort(), client.close()));
  const link = new RelayLink({ client, namespace: "farlet-gateway", log: silentLogger });
  void link.run(ending.signal);
  link.publish("nodes/here", { address: "127.0.0.1", port: await freePort() }, ending.signal, () => {});
  await link.tried;
  expect(link.address).toBe(endpointOf(await nodeOf())?.address);
  expect(await kubectl("logs", "talker")).toContain("hello\n");
  expect(link.passage("nodes/here").endpoint).toBeUndefined();
});

test("doctor names the ports that a node's firewall must open", async () => {
  const { address } = endpointOf(await nodeOf())!;
  const { holder } = cluster.kubelets.find((one) => one.address === address)!;
  const { program, libraries } = await findNft();
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: libraries };
  const nft = (rules: string) => void execFileSync("nsenter", [`--target=${holder}`, "--net", program, rules], { env });
  const drop = (ports: string) =>
    nft(`table ip wall { chain in { type filter hook input priority 0; iifname eth0 tcp dport ${ports} drop; }; }`);
  const advice = "let the API server reach the ports 12250-14249 of the real nodes";
  onTestFinished(() => nft("delete table ip wall"));
  drop("12251-14249");
  expect(await doctor()).toMatch(new RegExp(`^ok +relay .*^failed +call to a kubelet port .*${advice}$`, "ms"));
  drop("12250");
  expect(await doctor()).toMatch(new RegExp(`^failed +relay .*${advice}$`, "m"));
  await eventually(connected).toMatchObject({ status: "False", message: expect.stringContaining(advice) });
});

test("a farlet that was killed gets its ports back, and doctor tries the way while it is down", async () => {
  await allWorks();
  const before = endpointOf(await nodeOf());
  await farlet.kill();
  expect(await doctor()).toMatch(/^ok +call to a kubelet port/m);
  await farlet.start();
  await allWorks();
  expect(endpointOf(await nodeOf())).toEqual(before);
});

test("a cut connection and a stalled one end their streams, and farlet calls again", async () => {
  const faults = [
    [host.cut, host.open],
    [() => host.signal("SIGSTOP"), () => host.signal("SIGCONT")],
  ];
  for (const [begin, end] of faults) {
    const [log, before] = [await follow(), await sessionOf()];
    await begin();
    await eventually(log.hasEnded).toBe(true);
    await end();
    await eventually(sessionOf).not.toBe(before);
    await allWorks();
  }
});

test("a node follows its Lease to a second replica, on the same port", async () => {
  const shared = { providers: [{ type: "simulated", node: "shared" }], kubelet: { nodeLeaseDuration: "8s" } };
  const [first, second] = [another(shared), another(shared)];
  await first.start();
  await eventually(() => health("shared")).toBe("ok");
  await second.start();
  const [endpoint, session] = [endpointOf(await nodeOf("shared")), await sessionOf("shared")];
  first.child!.kill("SIGSTOP");
  await eventually(() => sessionOf("shared")).not.toBe(session);
  await eventually(() => health("shared")).toBe("ok");
  expect(endpointOf(await nodeOf("shared"))).toEqual(endpoint);
});

test("a relay that starts again keeps every port, and nodes say so while it is away", async () => {
  const before = await nodeOf();
  const { address } = endpointOf(before)!;
  const others = cluster.kubelets.filter((one) => one.address !== address).map(({ node }) => node);
  await cluster.kubectl(["cordon", ...others]);
  await cluster.kubectl([...inGateway, "scale", "deployment", relayName, "--replicas=0"]);
  await eventually(connected).toMatchObject({ status: "False", message: expect.stringContaining("is not ready") });
  await cluster.kubectl([...inGateway, "scale", "deployment", relayName, "--replicas=1"]);
  await allWorks();
  expect(endpointOf(await nodeOf())).toEqual(endpointOf(before));
  await cluster.kubectl(["uncordon", ...others]);
});

test("nodes, webhooks and the cluster's certificate follow a relay that moves to another node", async () => {
  const signed = another({ providers: [{ type: "simulated", node: "signed" }], kubelet: { serverTLSBootstrap: true } });
  await signed.start();
  async function approveAndVerify(count: number) {
    const asked = () => [...signed.log.matchAll(/kubectl certificate approve ([\w-]+)/g)].map(([, name]) => name);
    await eventually(asked).toHaveLength(count);
    await cluster.kubectl(["certificate", "approve", asked()[count - 1]]);
    await eventually(async () => {
      const { address, port } = endpointOf(await nodeOf("signed"))!;
      const socket = connect({ host: address, port, ca: cluster.authority.cert });
      return once(socket, "secureConnect")
        .then(() => "verified", String)
        .finally(() => socket.destroy());
    }).toBe("verified");
  }
  await approveAndVerify(1);

  const { address } = endpointOf(await nodeOf())!;
  const [from, to] = cluster.kubelets.toSorted((a, b) => Number(b.address === address) - Number(a.address === address));
  await cluster.kubectl(["cordon", from.node]);
  await cluster.kubectl([...inGateway, "delete", "pod", ...ofRelay]);
  await eventually(async () => endpointOf(await nodeOf())?.address).toBe(to.address);
  await allWorks();
  await approveAndVerify(2);

  // The hub's kube-proxy has seen its node's address change.
  await pods.apply("web", { containers: [webServer({ shell: container })] }, { labels: { app: "web" } });
  await pods.kubectl(["create", "-f", "-"], { input: webService("web", { app: "web" }) });
  const call = ["exec", "talker", "--", "timeout", "5", "wget", "-qO-", "http://web:8080/cgi-bin/who"];
  await eventually(() => kubectl(...call)).toMatch(/^web /);
});
