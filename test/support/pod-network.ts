// What a user checks of the pod network, on any node that has one.

import { once } from "node:events";
import { readFileSync, readlinkSync, statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { lockHolder } from "../../src/host/lock.ts";
import { isAlive, processIds, signalProcess, type ProcessIdentity } from "../../src/host/process-identity.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container, Pod } from "../../src/kube/api/types.ts";
import { hubFolders } from "../../src/pods/protocol/hub.ts";
import { uplinkNetwork } from "../../src/pods/protocol/network.ts";
import type { ContainerNode } from "./container-fixture.ts";
import { eventually } from "./eventually.ts";
import type { FarletProcess } from "./farlet.ts";
import { withLibraries } from "./images.ts";
import { condition } from "./pods.ts";
import { freePort } from "./ports.ts";

export type NetworkNode = ContainerNode & { farlet: FarletProcess; node: string };

/** Answers `/cgi-bin/who` on port 80 with its own name and the caller's address, and echoes lines on port 7. */
export function webServer(node: Pick<ContainerNode, "shell">, more: Partial<Container> = {}) {
  const who = `#!/bin/sh\nprintf '\\r\\n%s %s\\n' "$(hostname)" "$REMOTE_ADDR"`;
  const script = `mkdir -p /www/cgi-bin; cd /www; echo "$WHO" >cgi-bin/who; chmod +x cgi-bin/who
    nc -ll -p 7 -e cat & httpd -f -p 0.0.0.0:80 & trap exit TERM; wait`;
  return node.shell(script, {
    env: [{ name: "WHO", value: who.replaceAll("$", "$$$$") }],
    ports: [{ name: "http", containerPort: 80 }],
    readinessProbe: { httpGet: { path: "/cgi-bin/who", port: "http" }, periodSeconds: 1, timeoutSeconds: 30 },
    ...more,
  });
}

/** Busybox with this machine's curl. */
export async function curlImage({ registry }: ContainerNode) {
  return (await registry.push("curl:1", { files: withLibraries("/bin/curl", "/usr/bin/curl") })).reference;
}

/** Calls the API server as a client library does. */
export function callApi(host = "$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT") {
  const account = "/var/run/secrets/kubernetes.io/serviceaccount";
  return `curl -sS --cacert ${account}/ca.crt -H "Authorization: Bearer $(cat ${account}/token)" https://${host}/api`;
}

export function webService(name: string, selector: object) {
  const ports = [
    { name: "http", port: 8080, targetPort: "http" },
    { name: "echo", port: 7 },
  ];
  return JSON.stringify({ apiVersion: "v1", kind: "Service", metadata: { name }, spec: { selector, ports } });
}

function hubRecords(stateDir: string, entry: string) {
  const { name } = hubFolders(join(stateDir, "providers", entry, "network"));
  const folder = `/dev/shm/farlet-${statSync(stateDir).uid}-${name}`;
  return { folder, ...JSON.parse(readFileSync(join(folder, "hub.json"), "utf8")) };
}

/** The hub's own process, and its helpers by name. */
export function hubProcesses(stateDir: string, entry: string): Record<string, ProcessIdentity | undefined> {
  const { folder, helpers } = hubRecords(stateDir, entry);
  return { hub: lockHolder(folder, "lock"), ...helpers };
}

/** The processes of this machine that serve the network of a pod in a job. */
export function jobHelpers({ metadata }: Pod) {
  return processIds().flatMap((pid) => {
    try {
      const log = readlinkSync(`/proc/${pid}/fd/2`);
      return log.includes(metadata.uid) && log.includes("/.network/") ? { pid, log } : [];
    } catch {
      return [];
    }
  });
}

export function testPodNetwork(node: NetworkNode, entry: () => string) {
  let [a, b, client]: Pod[] = [];
  const quick = { terminationGracePeriodSeconds: 1 };
  const run = async (script: string) => {
    const { stdout, stderr } = await node.pods.tryKubectl(["exec", "client", "--", "sh", "-c", script]);
    return (stdout + stderr).trim();
  };
  const call = (host: string) => run(`curl -sS -m 15 http://${host}/cgi-bin/who`);
  const ip = (pod: Pod) => pod.status!.podIP!;

  beforeAll(async () => {
    const image = await curlImage(node);
    await node.pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "web" }) });
    await Promise.all([
      ...["a", "b"].map((name) =>
        node.pods.apply(name, { ...quick, containers: [webServer(node)] }, { labels: { app: "web" } }),
      ),
      node.pods.apply("client", { ...quick, containers: [node.shell("sleep 3600", { image })] }),
    ]);
    [a, b, client] = await Promise.all(["a", "b", "client"].map((name) => node.pods.ready(name)));
  });

  test("two replicas have port 80, and see their caller's address, also through their Service", async () => {
    expect(new Set([a, b, client].map(ip)).size).toBe(3);
    expect([await call(ip(a)), await call(ip(b))]).toEqual([`a ${ip(client)}`, `b ${ip(client)}`]);
    const answers = () => run("for i in $(seq 20); do curl -sS -m 15 http://web:8080/cgi-bin/who; done | sort -u");
    await eventually(answers).toBe(`a ${ip(client)}\nb ${ip(client)}`);
    expect(await run("ls /sys/class/net; ip -4 -o addr | awk '{print $4}'")).toMatch(
      `eth0\nlo\n127.0.0.1/8\n${ip(client)}/32`,
    );
  });

  test("the node says which addresses its pods have, and that other nodes do not reach them", async () => {
    const found = () => node.pods.client.get(resources.nodes, { name: node.node });
    const ranges = async () => (await found()).metadata?.annotations?.["farlet.io/pod-ranges"];
    const says = (type: string) => eventually(async () => condition(await found(), type));
    await eventually(ranges).toMatch(/^\d+\.\d+\.\d+\.0\/20$/);
    await says("NetworkUnavailable").toMatchObject({ status: "False" });
    await says("farlet.io/PodsReachable").toMatchObject({ status: "False", reason: "NoGateway" });
  });

  test("a pod calls the API server by its name, with a certificate that verifies", async () => {
    for (const host of ["kubernetes.default.svc", undefined])
      expect(await run(callApi(host))).toContain('"kind": "APIVersions"');
  });

  test("a pod reaches nothing on its host's loopback", async () => {
    let calls = 0;
    const server = createServer((_, response) => response.end(`${++calls}`)).listen(0, "127.0.0.1");
    await once(server, "listening");
    const { port } = server.address() as AddressInfo;
    try {
      for (const host of ["127.0.0.1", "0.0.0.0", uplinkNetwork.host, uplinkNetwork.resolver, "169.254.213.1"])
        expect(await run(`curl -sS -m 3 http://${host}:${port}/`)).toMatch(/^curl: \((7|28)\)/);
      expect(calls).toBe(0);
    } finally {
      server.close();
    }
  });

  test("kubectl port-forward reaches the pod's own loopback", async () => {
    const forward = node.pods.spawnKubectl(["port-forward", "a", ":80"]);
    try {
      const [line] = await once(forward.stdout, "data");
      const answer = await fetch(`http://127.0.0.1:${/:(\d+) ->/.exec(`${line}`)?.[1]}/cgi-bin/who`);
      expect(await answer.text()).toBe("a 127.0.0.1\n");
    } finally {
      forward.kill();
    }
  });

  test("a host port that is taken holds its pod back, then leads to it, and is free after it", async () => {
    const hostPort = await freePort();
    const blocker = createServer().listen(hostPort, "127.0.0.1");
    await once(blocker, "listening");
    const ports = [{ name: "http", containerPort: 80, hostPort, hostIP: "127.0.0.1" }];
    await node.pods.apply("open", { ...quick, containers: [webServer(node, { ports })] });
    const waiting = async () => (await node.pods.get("open"))?.status?.containerStatuses?.[0].state?.waiting;
    await eventually(waiting).toMatchObject({
      reason: "NetworkNotReady",
      message: expect.stringContaining(`${hostPort}/tcp`),
    });
    blocker.close();
    await node.pods.ready("open");
    // A call that comes between the pod's end and the closing of its port is accepted, and then gets no answer.
    const get = () =>
      fetch(`http://127.0.0.1:${hostPort}/cgi-bin/who`, { signal: AbortSignal.timeout(30_000) }).then(
        (answer) => answer.text(),
        (error) => error.cause?.code ?? error.name,
      );
    expect(await get()).toMatch(/^open /);
    await node.pods.kubectl(["delete", "pod", "open"]);
    await eventually(get).toBe("ECONNREFUSED");
  });

  test("a connection through a Service outlasts farlet, the hub and each helper", async () => {
    await eventually(() => call("web:8080")).toMatch(/^[ab] /);
    const talker = node.shell("i=0; while echo $((i += 1)); do sleep 0.1; done | nc web 7");
    await node.pods.apply("talker", { ...quick, restartPolicy: "Never", containers: [talker] });
    const talking = await node.pods.ready("talker");
    const lines = async () => (await node.pods.logs("talker")).split("\n").length;
    const echoes = async () => {
      await eventually(() => call("web:8080")).toMatch(/^[ab] /);
      const before = await lines();
      await eventually(lines).toBeGreaterThan(before + 1);
    };
    await echoes();
    const processes = () => hubProcesses(node.farlet.stateDir, entry());
    const replace = async (name: string) => {
      const before = processes()[name]!;
      process.kill(before.pid, "SIGKILL");
      await eventually(() => [processes()[name]].some((now) => now && now.pid !== before.pid && isAlive(now))).toBe(
        true,
      );
    };

    const { hub: _hub, ...helpers } = processes();
    await replace("hub");
    await echoes();
    expect(processes()).toMatchObject(helpers);
    await node.farlet.kill();
    for (const name of Object.keys(helpers)) await replace(name);
    const endpoints = () => Object.entries(hubRecords(node.farlet.stateDir, entry()).endpoints).map(String);
    const inJobs = [a, b, client, talking].filter((pod) => jobHelpers(pod).length > 0);
    await eventually(endpoints).toHaveLength(inJobs.length);
    const former = endpoints();
    for (const { pid } of inJobs.flatMap(jobHelpers)) signalProcess(pid, "SIGKILL");
    await node.farlet.start();
    await eventually(() => run("echo here")).toBe("here");
    await echoes();
    // Until the hub has noted the jobs' new ports, its own loss would cut an idle job off for two minutes.
    await eventually(() => endpoints().filter((one) => !former.includes(one))).toHaveLength(inJobs.length);
  });

  test("pods get their links back when the hub and all its helpers die at once", async () => {
    for (const one of Object.values(hubProcesses(node.farlet.stateDir, entry()))) signalProcess(one!.pid, "SIGKILL");
    await eventually(() => call("web:8080")).toMatch(new RegExp(`^[ab] ${ip(client)}$`));
    await eventually(() => call(ip(b))).toBe(`b ${ip(client)}`);
    const now = await Promise.all(["a", "b", "client"].map((name) => node.pods.get(name)));
    expect(now.map((pod) => [ip(pod!), pod?.status?.containerStatuses?.[0].restartCount])).toEqual(
      [a, b, client].map((pod) => [ip(pod), 0]),
    );
  });
}

/** Without a `preStop` hook the servers end at SIGTERM, and the outcome depends on the machine's speed. */
export async function expectRolloutFailsNoRequest(node: ContainerNode, { preStop = true } = {}) {
  const { pods } = node;
  const labels = { app: "rolling" };
  const container = webServer(node, preStop ? { lifecycle: { preStop: { sleep: { seconds: 10 } } } } : {});
  const { spec } = pods.manifest("", { containers: [container] });
  const template = { metadata: { labels }, spec };
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "rolling" },
    spec: { replicas: 2, selector: { matchLabels: labels }, template },
  };
  for (const input of [JSON.stringify(deployment), webService("rolling", labels)])
    await pods.kubectl(["apply", "-f", "-"], { input });
  const rolledOut = () => pods.kubectl(["rollout", "status", "deployment/rolling"]);
  await rolledOut();
  const get = "curl -sSf -m 30 http://rolling:8080/cgi-bin/who";
  const load = `until ${get} >/dev/null 2>&1; do sleep 0.1; done; while :; do ${get} 2>&1; sleep 0.02; done`;
  const containers = [node.shell(load, { image: await curlImage(node) })];
  await pods.apply("load", { terminationGracePeriodSeconds: 1, containers });
  const { status } = await pods.ready("load");
  const answers = async () => new Set((await pods.logs("load")).split("\n").slice(0, -1));
  await eventually(async () => (await answers()).size).toBeGreaterThanOrEqual(2);

  const names = async () =>
    (await pods.kubectl(["get", "pods", "-l", "app=rolling", "-o", "jsonpath={.items[*].metadata.name}"])).split(" ");
  const before = await names();
  await pods.kubectl(["rollout", "restart", "deployment/rolling"]);
  await rolledOut();
  for (const name of before) await pods.gone(name);
  const expected = [...before, ...(await names())].map((name) => `${name} ${status?.podIP}`);
  expect(expected).toHaveLength(4);
  await eventually(answers).toEqual(new Set(expected));
  await pods.kubectl(["delete", "pod/load", "deployment/rolling", "--wait=false"]);
}
