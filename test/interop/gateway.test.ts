// Two real kubelets with the gateway of `farlet manifests` as their pods, and nobody's farlet with `local` and `slurm`.

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { parse } from "yaml";
import { identify } from "../../src/host/process-identity.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { hubAnnotation, hubContactOf, hubLabel, podGateways } from "../../src/pods/protocol/gateway.ts";
import { manifestsOf, temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { slurmWithTwoFarHosts } from "../support/far-host.ts";
import { applyManifests, FarletProcess, runFarlet } from "../support/farlet.ts";
import { pushGatewayImage } from "../support/gateway-image.ts";
import { apptainerPath, startRegistry, withLibraries } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { podRange, startKubeletCluster, type KubeletCluster } from "../support/kubelet-cluster.ts";
import { findNft } from "../support/kubelet-parts.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { lendToNobody } from "../support/nobody.ts";
import { hubProcesses, webServer, webService } from "../support/pod-network.ts";
import { clientOf, condition, firstContainer, shell, workspace, type Workspace } from "../support/pods.ts";

/** Each pod's node. A pod has a Service of its own name. */
const nodes = { real: "kubelet-a", other: "kubelet-b", job: "hpc-main", near: "here" };
type Name = keyof typeof nodes;
const names = Object.keys(nodes) as Name[];

const missing = missingForKubelet();
const cleanups: (() => unknown)[] = [];
const ip = {} as Record<Name, string>;
let cluster: KubeletCluster;
let kubelet: KubeletCluster["kubelets"][number];
let farlet: FarletProcess;
let pods: Workspace;
let gatewayImage: string;
let onNode: (...command: string[]) => string;

const install = (...flags: string[]) => applyManifests(cluster, "--gateway", "--image", gatewayImage, ...flags);
const run = async (pod: Name, script: string) => {
  const { stdout, stderr } = await pods.tryKubectl(["exec", pod, "--", "sh", "-c", script]);
  return (stdout + stderr).trim();
};
const call = (pod: Name, host: string) => run(pod, `curl -sS -m 2 http://${host}/cgi-bin/who`);
const nodeOf = (name: string) => pods.client.get(resources.nodes, { name });
const reachable = async (pod: Name) => condition(await nodeOf(nodes[pod]), "farlet.io/PodsReachable");
const gateway = (name = nodes.real) => pods.client.get(podGateways, { name });
const nodeState = () => [onNode("ip", "-o", "link"), onNode("ip", "route"), onNode("nft", "list", "tables")].join("");

async function doctorSays() {
  const { stdout } = await runFarlet("doctor", "-c", farlet.file);
  return stdout.split("\n").filter((line) => /\bgateway\b/.test(line));
}

async function allCallEachOther() {
  // Before that, a call of a real pod would leave by the hub's host.
  for (const pod of ["job", "near"] as const)
    await eventually(async () => JSON.stringify(await reachable(pod))).toContain('"status":"True"');
  const pairs = names.flatMap((from) => names.flatMap((to) => (from === to ? [] : [[from, to]])));
  await Promise.all(pairs.map(([from, to]) => eventually(() => call(from, `${to}:8080`)).toBe(`${to} ${ip[from]}`)));
}

beforeAll(async () => {
  if (missing) return;
  const [registry, nft] = await Promise.all([startRegistry(), findNft()]);
  cleanups.unshift(registry.stop);
  const starting = startKubeletCluster(registry, [nodes.real, nodes.other]);
  cleanups.unshift(async () => (await starting).stop());
  [cluster, gatewayImage] = await Promise.all([starting, pushGatewayImage(registry)]);
  [kubelet] = cluster.kubelets;
  const env = { PATH: `${dirname(nft.program)}:${process.env.PATH}`, LD_LIBRARY_PATH: nft.libraries };
  onNode = (...command) =>
    execFileSync("nsenter", [`--target=${kubelet.holder}`, "--net", ...command], { env, encoding: "utf8" });
  // As many network plugins and distributions have it.
  onNode("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter");
  const masquerade = `type nat hook postrouting priority srcnat; ip saddr ${podRange} ip daddr != ${podRange} masquerade;`;
  onNode("nft", `table ip plugin { chain out { ${masquerade} }; }`);

  const user = await lendToNobody();
  cleanups.unshift(user.remove);
  const slurm = await slurmWithTwoFarHosts();
  cleanups.unshift(slurm.stop);
  const [apptainer, scratchDir, workDir] = [await apptainerPath(), temporaryDir(), temporaryDir()];
  user.give(scratchDir, workDir);
  const ofSlurm = { workDir, binDir: slurm.binDir, scratchDir, pollInterval: "1s" };
  const providers = [
    { type: "slurm", node: "hpc", apptainer, ...ofSlurm },
    // Two entries that start together could choose the same range.
    { type: "local", node: nodes.near, runtime: "apptainer", apptainer, podCIDR: "172.31.240.0/20" },
  ];
  farlet = new FarletProcess(cluster, { providers }, user);
  cleanups.unshift(() => farlet.dispose());
  [pods] = await Promise.all([workspace(cluster, nodes.real), farlet.start()]);
  cleanups.unshift(
    () => pods.kubectl(["delete", "pods", "--all", "--grace-period=1", "--timeout=60s"]),
    () => pods.close(),
  );

  const { reference: image } = await registry.push("curl:1", { files: withLibraries("/bin/curl", "/usr/bin/curl") });
  const server = webServer({ pods, registry, image, shell: (script, more) => shell(script, { image, ...more }) });
  const manifests = names.map((name) => {
    const spec = { nodeSelector: { "kubernetes.io/hostname": nodes[name] }, containers: [server] };
    return pods.manifest(name, spec, { labels: { app: name } });
  });
  const input = [manifestsOf(manifests), ...names.map((name) => webService(name, { app: name }))].join("\n");
  await pods.kubectl(["create", "-f", "-"], { input });
  for (const name of names) ip[name] = (await pods.ready(name)).status!.podIP!;
});

beforeEach((context) => {
  needs(context, missing);
  context.onTestFailed(async () => {
    const inOwn = async (...args: string[]) => (await cluster.tryKubectl(["-n", "farlet-gateway", ...args])).stdout;
    const logs = await inOwn("logs", "--prefix", "--tail=20", "-l", "app.kubernetes.io/name=farlet-gateway");
    console.error(await inOwn("get", "pods,podgateways,events"), logs, farlet.log.slice(-3000));
  });
});

afterAll(async () => {
  const failures: unknown[] = [];
  for (const cleanup of cleanups) await Promise.resolve(cleanup()).catch((error) => failures.push(error));
  expect(failures).toEqual([]);
});

test("without a gateway the nodes say so, and local has no open port", async () => {
  expect(await reachable("job")).toMatchObject({ status: "False", reason: "NoGateway" });
  expect(Object.keys(hubProcesses(farlet.stateDir, nodes.near))).not.toContain("wireguard-peers0");
  expect(await call("real", ip.job)).toMatch(/^curl: \((7|28)\)/);
});

test("pods on a kubelet, in a job and on local call each other's Services, with their own addresses", async () => {
  await install();
  await allCallEachOther();
  expect(await doctorSays()).toEqual(Array(2).fill(expect.stringContaining("reach one another")));
});

test("packets of full size pass both ways, and the API's Service works on", async () => {
  for (const [from, to] of [
    ["real", "near"],
    ["near", "real"],
    ["job", "real"],
  ] as const) {
    await run(to, "head -c 1000000 /dev/zero >/www/big");
    expect(await run(from, `curl -sS -m 30 http://${to}:8080/big | wc -c`)).toBe("1000000");
  }
  const authority = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  for (const pod of names)
    expect(await run(pod, `curl -sS --cacert ${authority} https://kubernetes.default.svc/livez`)).toBe("ok");
});

test("a program on the node reaches a job's pod and its Service, as the gateway's address", async () => {
  const { address } = (await gateway()).spec;
  const service = await pods.client.get(resources.services, { namespace: pods.namespace, name: "job" });
  for (const host of [ip.job, `${service.spec!.clusterIP}:8080`])
    expect(await kubelet.get(`http://${host}/cgi-bin/who`)).toBe(`job ${address}\n`);
});

test("the tunnel does not lead to the node's own ports", async () => {
  const { address } = (await gateway()).spec;
  const health = `http://${address}:10256/healthz`;
  expect(await kubelet.get(health)).toContain("lastUpdated");
  expect(await run("near", `curl -sS -m 2 ${health}`)).toMatch(/^curl: \(28\)/);
});

test("a node without a gateway is named, and a hub that asks for other ranges gets no route", async () => {
  const contact = { publicKey: "ab".repeat(32), addresses: [], port: 1, host: "", run: "" };
  const metadata = {
    name: "greedy",
    labels: { [hubLabel]: "true" },
    annotations: { [hubAnnotation]: JSON.stringify(contact), "farlet.io/pod-ranges": "192.168.0.0/16" },
  };
  await pods.client.create(resources.nodes, { metadata });
  await eventually(() => reachable("job")).toMatchObject({
    status: "False",
    message: expect.stringContaining("greedy (it has no gateway)"),
  });
  await eventually(async () => (await gateway()).spec.hubs).toContainEqual({
    publicKey: contact.publicKey,
    trouble: "its gateway refuses: 192.168.0.0/16 is not among its --hub-ranges",
    isRefused: true,
  });
  expect(nodeState()).not.toContain("192.168.");
  await pods.client.delete(resources.nodes, metadata);
});

test("a gateway's token writes no other node's gateway, and no other ranges", async () => {
  const { spec } = await gateway();
  const create = async (node: string, podRanges: string[]) => {
    const [config, kubeconfig] = [parse(readFileSync(cluster.kubeconfig, "utf8")), join(temporaryDir(), "kubeconfig")];
    config.users[0].user.as = "system:serviceaccount:farlet-gateway:farlet-gateway";
    config.users[0].user["as-user-extra"] = { "authentication.kubernetes.io/node-name": [node] };
    writeFileSync(kubeconfig, JSON.stringify(config));
    const client = await clientOf({ kubeconfig });
    const object = { metadata: { name: "other" }, spec: { ...spec, podRanges } };
    return client
      .create(podGateways, object, { dryRun: true })
      .then(() => "made", String)
      .finally(() => client.close());
  };
  expect(await create("other", [])).toBe("made");
  expect(await create(nodes.real, [])).toContain("only the PodGateway of its own node");
  expect(await create("other", ["11.0.0.0/8"])).toContain("only the --pod-ranges");
});

test("it goes on with a new gateway pod that follows the pods' addresses instead of podCIDR", async () => {
  await install("--pod-ranges", podRange);
  for (const pod of ["real", "other"] as const)
    await eventually(async () => (await gateway(nodes[pod])).spec.pods).toEqual([ip[pod]]);
  await allCallEachOther();
});

test("a gateway whose wireguard-go is killed comes back without farlet", async () => {
  await farlet.kill();
  const where = { namespace: "farlet-gateway", fieldSelector: `spec.nodeName=${nodes.real}` };
  const own = async () => (await pods.client.list(resources.pods, where)).items[0];
  const kill = ["sh", "-c", "kill -KILL $(pidof wireguard-go)"];
  await cluster.tryKubectl(["-n", where.namespace, "exec", (await own()).metadata.name, "--", ...kill]);
  await eventually(async () => firstContainer(await own())?.restartCount).toBe(1);
  await eventually(() => call("real", "job:8080")).toBe(`job ${ip.real}`);
  await eventually(() => call("real", "near:8080")).toBe(`near ${ip.real}`);
});

test("it goes on after farlet, the hubs and all their helpers were killed", async () => {
  await farlet.kill();
  for (const entry of ["hpc", nodes.near])
    for (const one of Object.values(hubProcesses(farlet.stateDir, entry))) process.kill(one!.pid, "SIGKILL");
  const { run: before } = hubContactOf(await nodeOf(nodes.job))!;
  await farlet.start();
  await eventually(async () => hubContactOf(await nodeOf(nodes.job))?.run).not.toBe(before);
  await allCallEachOther();
});

test("a gateway that stops leaves nothing on its node, and without it the hub of local closes its port", async () => {
  expect(nodeState()).toMatch(/farlet0.*farlet-gateway/s);
  await cluster.kubectl(["-n", "farlet-gateway", "delete", "daemonset", "farlet-gateway"]);
  await eventually(nodeState).not.toContain("farlet");
  await eventually(() => reachable("near")).toMatchObject({
    status: "False",
    message: expect.stringContaining("kubelet-a, kubelet-b (its gateway has stopped)"),
  });

  const { pid } = hubProcesses(farlet.stateDir, nodes.near)["wireguard-peers0"]!;
  const { stdout: input } = await runFarlet("manifests", "--gateway");
  await cluster.kubectl(["delete", "--ignore-not-found", "--wait=false", "-f", "-"], { input });
  await eventually(() => reachable("near")).toMatchObject({ status: "False", reason: "NoGateway" });
  await eventually(() => identify(pid)).toBeUndefined();
  await eventually(async () => (await nodeOf(nodes.near)).metadata?.annotations).not.toHaveProperty([hubAnnotation]);
});
