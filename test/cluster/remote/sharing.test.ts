// A remote cluster that has other controllers and other users, and a node with default settings.

import { rmSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test, type TestContext } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { tunnelEndpoints } from "../../../src/providers/cluster/node/kinds.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { runFarlet, startFarlet } from "../../support/farlet.ts";
import { peer, type Peering } from "../../support/peering.ts";
import { condition, firstContainer, shell } from "../../support/pods.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";
import { hasReason, nodeIs, removeAtHome, running, send, setTunnel, sleeper } from "../../support/remote-node.ts";

const remote = useRemoteCluster(() => [
  { type: "local", node: "host", runtime: "process", labels: { pool: "host" }, capacity: { cpu: "64" } },
  { type: "simulated", node: "sim", count: 3, labels: { pool: "sim" }, capacity: { cpu: "4" } },
  { type: "simulated", node: "ranged", labels: { pool: "ranged" } },
]);
const on = (pool: string) => ({ remoteNodeSelector: { pool } });
let host: Peering;

async function ownPeering({ onTestFinished }: TestContext, options: object = {}, config: object = {}) {
  const west = await peer(remote.cluster, { ...on("sim"), ...options }, cluster, config);
  onTestFinished(west.stop);
  await nodeIs(west, "KubeletReady");
  return west;
}
const apply = (west: Peering, apiVersion: string, kind: string, name: string, spec: object) =>
  west.pods.kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion, kind, metadata: { name }, spec }) });
const warnings = (west: Peering) => west.pods.kubectl(["get", "events", "--field-selector=type=Warning"]);
const restart = async ({ farlet }: Peering) => (await farlet.kill(), farlet.start());
const words = (line: string) => line.split(" ");

beforeAll(async () => {
  host = await peer(remote.cluster, on("host"));
  await nodeIs(host, "KubeletReady");
  await running(host, "first");
});
afterAll(() => host.stop());

describe.concurrent("what is somebody else's", () => {
  test("what bears copies of our labels and annotations stays, and our own strays go", async (context) => {
    const west = await ownPeering(context);
    const { client, pods } = west;
    await pods.kubectl(words("create service clusterip web --tcp=80"));
    await pods.kubectl(words("create secret generic s --from-literal=a=1"));
    const there = await running(west, "p", { imagePullSecrets: [{ name: "s" }] }, { labels: { app: "web" } });
    const slices = () => west.kubectl(words("get endpointslices -o jsonpath={..metadata.uid}:{..addresses[0]}"));
    await eventually(slices).toContain(`:${there.status!.podIP}`);
    const before = await slices();
    const { namespace, labels, annotations } = (await west.find(resources.secrets, "s"))!.metadata!;
    const input = (kind: string, metadata: object, more: object = {}) =>
      JSON.stringify({ apiVersion: "v1", kind, metadata, ...more });
    await west.kubectl(words("create -f -"), input("Secret", { name: "derived", labels, annotations }));
    await west.kubectl(words("create -f -"), input("ConfigMap", { name: "s", labels, annotations }));
    const twin = {
      name: "twin",
      labels: { ...there.metadata.labels, app: "twin" },
      annotations: there.metadata.annotations,
    };
    await west.kubectl(words("create -f -"), input("Pod", twin, { spec: { containers: [sleeper] } }));

    // As version 0.1 left them: without a mark, and a pod without a controller.
    await west.farlet.kill();
    await west.kubectl(words("create secret generic stray"));
    await west.kubectl(
      words(
        `label secret stray --field-manager=farlet cluster.farlet.io/origin=${labels!["cluster.farlet.io/origin"]}`,
      ),
    );
    await west.kubectl(words("annotate pod/p secret/s service/web cluster.farlet.io/mark-"));
    await client.patch(resources.pods, there.metadata, { metadata: { ownerReferences: null } }, { type: "merge" });
    await west.farlet.start();
    await eventually(() => west.find(resources.secrets, "stray")).toBeUndefined();
    await eventually(() => west.find(resources.pods, "p")).toMatchObject({
      metadata: { uid: there.metadata.uid, ownerReferences: [{ name: namespace, controller: true }] },
    });
    expect(await slices()).toBe(before);
    await removeAtHome(west, "p");
    await eventually(() => west.find(resources.secrets, "s")).toBeUndefined();
    expect(await west.kubectl(words("get secret/derived configmap/s pod/twin -o jsonpath={..deletionTimestamp}"))).toBe(
      "",
    );
  });

  test("a pod whose Secret is missing at home gets that Secret when it comes, and no stranger's meanwhile", async () => {
    const { pods } = host;
    const reading = (name: string, optional: boolean) => ({
      containers: [shell("echo [$A]; sleep 600", { envFrom: [{ secretRef: { name, optional } }] })],
    });
    const strangers = async (name: string) =>
      remote.cluster.tryKubectl(
        words(`-n ${await host.there()} create secret generic ${name} --from-literal=A=theirs`),
      );
    await send(host, "required", reading("late", false));
    await pods.until("required", (pod) => firstContainer(pod)?.state?.waiting?.message === 'secret "late" not found');
    expect((await strangers("late")).code).toBe(0);
    await pods.kubectl(words("create secret generic late --from-literal=A=ours"));
    await pods.ready("required");
    await eventually(() => pods.logs("required")).toBe("[ours]\n");

    await running(host, "optional", reading("never", true));
    expect((await strangers("never")).stderr).toContain("already exists");

    await pods.kubectl(words("create secret generic gone --from-literal=A=ours"));
    await running(host, "bereft", reading("gone", false));
    await pods.kubectl(words("delete secret gone"));
    await send(host, "after", reading("gone", false));
    await pods.until("after", (pod) => firstContainer(pod)?.state?.waiting?.message === 'secret "gone" not found');
    expect((await strangers("gone")).stderr).toContain("already exists");
    await running(host, "modest", reading("gone", true));
    await eventually(() => pods.logs("modest")).toBe("[]\n");
  });

  test("a pod is removed from under a Secret that a stranger has replaced", async (context) => {
    const west = await ownPeering(context);
    await west.pods.kubectl(words("create secret generic s --from-literal=a=ours"));
    await running(west, "p", { volumes: [{ name: "s", secret: { secretName: "s" } }] });
    await west.farlet.kill();
    await west.kubectl(words("delete secret s"));
    await west.kubectl(words("create secret generic s --from-literal=a=theirs"));
    await west.farlet.start();
    await eventually(() => west.find(resources.pods, "p")).toBeUndefined();
    await eventually(() => warnings(west)).toMatch(/RemoteConflict +pod\/p/);
    await west.kubectl(words("delete secret s"));
    await west.pods.until("p", (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
  });

  test("a namespace goes with the one at home, unless it holds anything of others", async (context) => {
    const west = await ownPeering(context);
    const homes = await Promise.all(["a-shared", "b-empty"].map((name) => cluster.createNamespace(name)));
    const namespaces = async () => {
      const { items } = await west.client.list(resources.namespaces);
      const standing = items
        .filter(({ metadata }) => !metadata!.deletionTimestamp)
        .map(({ metadata }) => metadata!.name!);
      return standing.filter((name) => homes.some((home) => name.startsWith(home)));
    };
    for (const namespace of homes) await send(west, "p", {}, { namespace });
    await eventually(namespaces).toHaveLength(2);
    const [shared] = await namespaces();
    await remote.cluster.kubectl(["-n", shared, ...words("create cronjob theirs --image=none --schedule=@yearly")]);
    await cluster.kubectl(["delete", "namespace", ...homes]);
    await restart(west);
    await eventually(namespaces).toEqual([shared]);
    expect(west.farlet.log).toContain("it holds the CronJob theirs");
  });
});

describe.concurrent("an application's rules", () => {
  test("budgets and policies count the pods at home too, and what is left behind gets an event", async (context) => {
    const west = await ownPeering(context, { network: "direct" });
    const { pods } = west;
    const home = uniqueName("home");
    const homeNode = await startFarlet(cluster, { providers: [{ type: "simulated", node: home }] });
    context.onTestFinished(() => homeNode.stop());
    const [labels, selector] = [{ app: "web" }, { matchLabels: { app: "web" } }];
    await apply(west, "policy/v1", "PodDisruptionBudget", "web", { minAvailable: 1, selector });
    await apply(west, "networking.k8s.io/v1", "NetworkPolicy", "web", {
      podSelector: {},
      ingress: [{ from: [{ podSelector: selector }] }],
    });
    await pods.kubectl(words("create ingress door --rule=shop.test/=web:80"));
    await pods.kubectl(words("create service nodeport web --tcp=80"));
    const topologySpreadConstraints = [{ maxSkew: 1, topologyKey: "zone", whenUnsatisfiable: "DoNotSchedule" }];
    const { metadata } = await running(west, "p", { topologySpreadConstraints }, { labels });
    const admitted = () => west.kubectl(words("get networkpolicy web -o jsonpath={..cidr}"));
    expect(await admitted()).toBe("");
    const eviction = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { namespace: metadata.namespace, name: "p" },
    };
    const evict = () =>
      remote.cluster.tryKubectl(words(`create -f - --raw /api/v1/namespaces/${metadata.namespace}/pods/p/eviction`), {
        input: JSON.stringify(eviction),
      });
    expect((await evict()).stderr).toContain("disruption budget");

    await send(west, "at-home", { nodeName: home }, { labels });
    await eventually(admitted).toBe(`${(await pods.ready("at-home")).status!.podIP}/32`);
    await eventually(evict).toMatchObject({ code: 0 });
    await pods.until("p", (pod) => firstContainer(pod)?.restartCount === 1);
    const ingress = [{ from: [{ podSelector: { matchLabels: { ...labels, trusted: "" } } }] }];
    await pods.kubectl(["delete", "pod", "at-home"]);
    await eventually(admitted).toBe("");
    await apply(west, "networking.k8s.io/v1", "NetworkPolicy", "web", { podSelector: {}, ingress });
    await eventually(() => west.kubectl(words("get networkpolicy web -o jsonpath={..from}"))).toContain('"trusted":""');
    for (const told of [
      /ingress\/door .*not copied.*ingressClasses/,
      /service\/web .*the type NodePort/,
      /pod\/p .*topologySpreadConstraints by zone/,
    ])
      await eventually(() => warnings(west)).toMatch(told);

    await west.kubectl(
      words("create -f -"),
      JSON.stringify({
        apiVersion: "networking.k8s.io/v1",
        kind: "NetworkPolicy",
        metadata: { name: "taken" },
        spec: { podSelector: selector },
      }),
    );
    await apply(west, "networking.k8s.io/v1", "NetworkPolicy", "taken", { podSelector: selector });
    await eventually(() => warnings(west)).toMatch(/FailedReflection +networkpolicy\/taken/);
    await send(west, "exposed", {}, { labels });
    expect(await hasReason(west, "exposed", "RemoteConflict")).toContain("NetworkPolicy taken");
    await running(west, "unselected");
    await pods.kubectl(words("delete networkpolicy/web networkpolicy/taken pdb/web"));
    await eventually(() => west.kubectl(words("get networkpolicy,pdb -o name"))).toBe(
      "networkpolicy.networking.k8s.io/taken\n",
    );
  });

  test("pods that fit no remote node leave room for one that does", async (context) => {
    const west = await ownPeering(context);
    const ask = (name: string, cpu: string) =>
      west.pods.apply(name, { containers: [{ ...sleeper, resources: { requests: { cpu } } }] });
    await eventually(async () => (await west.getNode())?.status?.allocatable?.cpu).toBe("12");
    for (const name of ["large", "larger"]) await ask(name, "6");
    for (const name of ["large", "larger"]) await hasReason(west, name, "Unschedulable");
    await ask("small", "1");
    await west.pods.ready("small");
    await west.pods.kubectl(words("delete pod large larger small"));
    await eventually(async () => (await west.getNode())?.status?.allocatable?.cpu).toBe("12");
  });

  test("a claim with no class gets the node's, and keeps its volume when that class is taken out", async (context) => {
    const west = await ownPeering(context, {}, { admission: true });
    const { pods } = west;
    context.onTestFinished(() =>
      host.pods.client.delete(resources.mutatingWebhookConfigurations, { name: `farlet-${west.node}` }),
    );
    await pods.kubectl(words(`label namespace ${pods.namespace} farlet.io/provider=${west.node}`));
    const claim = {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name: "data" },
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } },
    };
    const create = (...flags: string[]) =>
      pods.kubectl([...words("create -f - -o jsonpath={.spec.storageClassName}"), ...flags], {
        input: JSON.stringify(claim),
      });
    await eventually(() => create("--dry-run=server")).toBe(west.node);
    await create();
    const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
    await send(west, "before", { volumes });
    const claims = () => west.kubectl(words("get pvc -o jsonpath={..uid}"));
    await eventually(claims).not.toBe("");
    const [uid, name] = [await claims(), await pods.kubectl(words("get pvc data -o jsonpath={.spec.volumeName}"))];

    west.configure({ storageClasses: {} });
    await restart(west);
    await send(west, "after", { volumes });
    await eventually(() => west.find(resources.pods, "after")).toBeDefined();
    expect(await claims()).toBe(uid);
    await pods.kubectl(words("delete pod/before pod/after pvc/data"));
    await eventually(claims).toBe("");
    await eventually(() => pods.client.find(resources.persistentVolumes, { name })).toBeUndefined();
  });
});

// It gives the two clusters one pod range, so it comes last.
describe("the node", () => {
  test("addresses are withheld until a network is named, and while they could mean two pods", async (context) => {
    const home = uniqueName("home");
    await cluster.kubectl(words("create -f -"), {
      input: JSON.stringify({
        apiVersion: "v1",
        kind: "Node",
        metadata: { name: home },
        spec: { podCIDR: "10.201.0.0/24" },
      }),
    });
    context.onTestFinished(() => host.pods.client.delete(resources.nodes, { name: home }));
    const west = await ownPeering(context, on("ranged"));
    const withheld = async () => condition(await west.getNode(), "AddressesWithheld");
    const doctor = async () => {
      const { stdout } = await runFarlet("doctor", "-c", west.farlet.file);
      return /^(\w+) +\S+: pods' addresses +(.*)/m.exec(stdout)?.slice(1).join(": ");
    };
    await west.pods.kubectl(words("create service clusterip web --tcp=80"));
    const { status } = await running(west, "p");
    expect((await west.pods.get("p"))?.status?.podIP).toBeUndefined();
    expect((await withheld())?.message).toContain("set network: direct");
    await eventually(() => warnings(west)).toMatch(/NetworkUnset +service\/web/);
    expect(await doctor()).toMatch(/^warning: .*set network: direct/);

    west.configure({ network: "direct" });
    await restart(west);
    await west.pods.until("p", (pod) => pod.status?.podIP === status!.podIP);
    await eventually(withheld).toBeUndefined();
    await west.client.patch(
      resources.nodes,
      { name: "ranged" },
      { spec: { podCIDR: "10.201.0.0/24" } },
      { type: "merge" },
    );
    await west.pods.until("p", (pod) => !pod.status?.podIP);
    await eventually(withheld).toMatchObject({ reason: "RangesOverlap" });
    expect(await doctor()).toMatch(/^failed: .*10\.201\.0\.0\/24/);

    west.configure({ network: "tunnel" });
    await restart(west);
    const alias = (seenAs: string) => [{ cidr: "10.201.0.0/16", seenAs }];
    await expect(
      west.pods.client.create(tunnelEndpoints, {
        metadata: { name: west.node },
        spec: { remotePods: alias("10.202.0.0/24") },
      }),
    ).rejects.toThrow("must not be smaller");
    await setTunnel(west, "Connected", { remotePods: alias("10.202.0.0/16"), homePods: alias("10.203.0.0/16") });
    await west.pods.until("p", (pod) => pod.status?.podIP);
  });

  test("a peering that was ended stays ended, also for a farlet with a new state folder, until it is resumed", async (context) => {
    const west = await ownPeering(context);
    await running(west, "p");
    await cluster.kubectl(["delete", "advertisement", west.node]);
    await eventually(west.getNode).toBeUndefined();
    await west.farlet.kill("SIGTERM");
    rmSync(west.farlet.stateDir, { recursive: true });
    await west.farlet.start();
    expect(await west.getNode()).toBeUndefined();
    await eventually(() => west.farlet.log).toContain("the peering was ended");
    expect((await cluster.tryKubectl(["get", "advertisement", west.node])).stderr).toContain("NotFound");
    await cluster.kubectl(words(/kubectl (-n [\w -]+)/.exec(west.farlet.log)![1]));
    await nodeIs(west, "KubeletReady");
  });
});
