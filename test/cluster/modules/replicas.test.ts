// One story, since each step needs the last: replicas join, pause, die and stop, and no module is installed twice.

import { afterAll, beforeAll, expect, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { Members } from "../../../src/kubelet/replicas/members.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import type { JavaBase } from "../../support/java-base.ts";
import { moduleReplicas } from "../../support/module-replicas.ts";
import { jar } from "../../support/modules-fixture.ts";
import { condition, shell } from "../../support/pods.ts";

let group: Awaited<ReturnType<typeof moduleReplicas>>;
const host = uniqueName("host");
const hostFarlet = new FarletProcess(cluster, { providers: [{ type: "local", node: host, runtime: "process" }] });
const getNode = ({ node }: JavaBase) => group.pods.client.find(resources.nodes, { name: node });
const installs = () => group.bases.map((base) => base.commands.length);

async function holderOf(base: JavaBase) {
  const holder = (await group.holders()).get(base.node);
  return group.replicas.find((replica) => replica.identity() === holder)!;
}

beforeAll(async () => {
  group = await moduleReplicas("8s", { pollInterval: "1s", unreachableAfter: "5s", deadAfter: "10m" });
  const [first] = group.replicas;
  await Promise.all([first.start(), hostFarlet.start()]);
  await Promise.all([0, 1, 2, 3, 4, 5].map((i) => group.addBase(i % 2 ? first.url : group.broker.url)));
});
afterAll(() => Promise.all([group.stop(), hostFarlet.dispose()]));

test("replicas that join get their share, and each node has its holder's address", async () => {
  await Promise.all(group.replicas.slice(1).map((replica) => replica.start()));
  await eventually(group.loads).toEqual([2, 2, 2]);
  for (const base of group.bases) {
    const isAtHolder = async () =>
      (await getNode(base))?.status?.addresses?.[0].address === (await holderOf(base))?.address;
    await eventually(isAtHolder).toBe(true);
  }
});

test("entries of one name are no replicas of each other unless their env agrees", async ({ onTestFinished }) => {
  const stop = new AbortController();
  const shared = { client: group.pods.client, group: uniqueName("entry"), durationMs: 8000, log: silentLogger };
  const member = (identity: string, scope: string) =>
    new Members({ ...shared, identity, scope, signal: stop.signal, onChange() {}, onMessage() {} });
  const members = [member("a", "dev"), member("b", "dev"), member("c", "prod"), member("d", "prod")];
  const running = Promise.all(members.map((one) => one.run()));
  onTestFinished(async () => {
    stop.abort();
    await running;
  });
  await eventually(() => members.map(({ alive }) => alive.map(({ identity }) => identity).join())).toEqual([
    "b",
    "a",
    "d",
    "c",
  ]);
});

test("a module's log is its base's, with tail and follow, from whichever replica holds the node", async () => {
  const { pods, bases } = group;
  expect((await pods.tryKubectl(["logs", bases[0].metadata.identity])).stderr).toContain('has no base "base-pod"');
  const script = `echo one; echo two; trap "echo three" USR1; echo $$$$; while :; do sleep 0.1; done`;
  const containers = [shell("sleep 1000", { name: "proxy" }), shell(script, { name: "base" })];
  await pods.apply("base-pod", { nodeSelector: { "kubernetes.io/hostname": host }, containers });
  await pods.ready("base-pod");
  await eventually(() => pods.logs("base-pod", "-c", "base")).toMatch(/two\n\d+\n/);
  const lastLines = await Promise.all(bases.map(({ metadata }) => pods.logs(metadata.identity, "--tail=1")));
  expect(lastLines).toEqual(bases.map(() => expect.stringMatching(/^\d+\n$/)));

  const following = pods.spawnKubectl(["logs", "-f", bases[0].metadata.identity]);
  let said = "";
  following.stdout.on("data", (chunk) => (said += chunk));
  await eventually(() => said).toContain("one\ntwo\n");
  process.kill(Number(lastLines[0]), "SIGUSR1");
  await eventually(() => said).toContain("three\n");
  following.kill();
});

test("a heartbeat counts at a replica that does not hold the node, and so does a goodbye", async () => {
  const base = await group.addBase(group.replicas[0].url);
  base.silent = true;
  const readiness = async () => condition(await getNode(base), "Ready")?.status;
  await eventually(readiness).toBe("False");
  async function beatElsewhere(state?: string) {
    const holder = await holderOf(base);
    await base.beat(state, group.replicas.find((replica) => replica !== holder)!.url);
  }
  await eventually(() => beatElsewhere().then(readiness)).toBe("True");
  await eventually(() => beatElsewhere("deactivated").then(() => getNode(base))).toBeUndefined();
  const left = await group.pods.get(base.metadata.identity);
  expect([condition(left, "Ready")?.status, left?.status?.containerStatuses?.[0].ready]).toEqual(["False", false]);
  await group.bases.pop()!.stop();
  await eventually(group.loads).toEqual([2, 2, 2]);
});

test("the holder records a baseline that another replica has given", async () => {
  const { pods, replicas, env } = group;
  const base = group.bases[1];
  const labels = { "virtual-kubelet.koupleless.io/env": env, "base.koupleless.io/cluster-name": "default" };
  const template = { metadata: { labels }, spec: { schedulerName: "none", containers: [jar("b", "1")] } };
  const metadata = { namespace: pods.namespace, name: "b", labels };
  await pods.client.create(resources.deployments, { metadata, spec: { selector: { matchLabels: labels }, template } });
  const holder = await holderOf(base);
  const { url } = replicas.find((replica) => replica !== holder)!;
  const ask = { method: "POST", body: JSON.stringify(base.metadata) };
  await eventually(async () => (await fetch(`${url}/queryBaseline`, ask)).json()).toHaveLength(1);
  await eventually(async () => (await getNode(base))?.metadata?.annotations?.["farlet.io/modules"]).toContain(
    JSON.stringify({ name: "b", version: "1", namespace: pods.namespace }),
  );
  await pods.kubectl(["delete", "deployment", "b"]);
});

test("a replica that wakes after its Leases have run out does nothing with what it knew", async () => {
  const { pods, replicas } = group;
  const base = group.bases[0];
  const paused = await holderOf(base);
  paused.child!.kill("SIGSTOP");
  await eventually(group.loads).toEqual(replicas.map((replica) => (replica === paused ? 0 : 3)));
  // The paused replica still wants version 1, and the broker keeps lists for it that show version 2.
  await pods.kubectl(["set", "image", `pod/${base.metadata.identity}`, "a=https://example.test/a-2.jar"]);
  await eventually(base.states).toEqual(["a:2 ACTIVATED"]);
  await pods.until(base.metadata.identity, ({ status }) => status?.containerStatuses?.[0].imageID.includes("a-2"));
  paused.child!.kill("SIGCONT");
  await eventually(group.loads).toEqual([2, 2, 2]);
  expect(installs()).toEqual([3, 1, 1, 1, 1, 1]);
});

test("the nodes of a replica that is killed move, and those of one that stops are released", async () => {
  const [killed, stopped] = group.replicas;
  await killed.kill();
  await eventually(group.loads).toEqual([0, 3, 3]);
  expect(await stopped.kill("SIGTERM")).toBe(0);
  expect((await group.loads())[1]).toBe(0);
  await eventually(group.loads).toEqual([0, 0, 6]);
  const lists = group.bases.map((base) => base.lists);
  await eventually(() => group.bases.every((base, i) => base.lists > lists[i] + 1)).toBe(true);
  for (const { metadata } of group.bases) await group.pods.ready(metadata.identity);
  expect(installs()).toEqual([3, 1, 1, 1, 1, 1]);
  // The last replica knows what the others have installed.
  await group.pods.kubectl(["delete", "pod", ...group.bases.map(({ metadata }) => metadata.identity)]);
  expect(group.bases.flatMap((base) => base.states())).toEqual([]);
});
