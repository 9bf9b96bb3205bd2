// Between two real control planes.

import { afterAll, beforeAll, describe, expect, test, type TestContext } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { advertisements, tunnelEndpoints } from "../../../src/providers/cluster/node/kinds.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { startFarlet } from "../../support/farlet.ts";
import { peer, type Peering } from "../../support/peering.ts";
import { condition, firstContainer, shell } from "../../support/pods.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";
import {
  doctorFinding,
  hasReason,
  nodeIs,
  removeAtHome,
  running,
  send,
  setOffer,
  setTunnel,
  sleeper,
} from "../../support/remote-node.ts";

const pool = (name: string, more: object = {}) => ({ type: "simulated", node: name, labels: { pool: name }, ...more });
const remote = useRemoteCluster(() => [
  { type: "local", node: "host", runtime: "process", labels: { pool: "host" }, capacity: { cpu: "64" } },
  pool("sim"),
  pool("small", { count: 2, capacity: { cpu: "4", memory: "8Gi", pods: "10" } }),
  pool("onward"),
]);
const on = (name: string) => ({ remoteNodeSelector: { pool: name }, unreachableAfter: "5s", network: "direct" });
/** Runs processes, and runs nothing. */
let [host, sim]: Peering[] = [];

async function ownPeering({ onTestFinished }: TestContext, options: Parameters<typeof peer>[1]) {
  const west = await peer(remote.cluster, options);
  onTestFinished(west.stop);
  return west;
}
const uidThere = async (west: Peering, name: string) => (await west.find(resources.pods, name))?.metadata.uid;
const removeThere = (west: Peering, { metadata }: Pod, gracePeriodSeconds?: number) =>
  west.client.delete(resources.pods, metadata, { gracePeriodSeconds });
/** Only then does it answer SIGTERM. */
const isUp = (name: string) => eventually(() => host.pods.logs(name)).toBe("up\n");
const restarted = (west: Peering, name: string, count: number) =>
  west.pods.until(name, (pod) => firstContainer(pod)?.restartCount === count && firstContainer(pod)?.ready);

beforeAll(async () => {
  [host, sim] = await Promise.all([peer(remote.cluster, on("host")), peer(remote.cluster, on("sim"))]);
  await Promise.all([host, sim].map((west) => nodeIs(west, "KubeletReady")));
});
afterAll(() => Promise.all([host.stop(), sim.stop()]));

describe.concurrent("the node", () => {
  test("it follows an operator's offer and a tunnel as they come, in either order, and go", async (context) => {
    const west = await ownPeering(context, { ...on("sim"), network: undefined, offer: { manual: true } });
    const { pods, node: name } = west;
    await nodeIs(west, "NoOffer");
    const remotePods = [{ cidr: "198.18.0.0/15", seenAs: "172.16.0.0/15" }];
    await setTunnel(west, "Connecting", { remotePods, homePods: [{ cidr: "10.244.0.0/16", seenAs: "10.70.0.0/16" }] });
    const images = [{ names: ["example.test/a:1"], sizeBytes: 7 }];
    await setOffer(west, { resources: { cpu: 2, "example.com/gpu": 1 }, labels: { a: "1", b: "2" }, images });
    await nodeIs(west, "TunnelDown");
    await setTunnel(west, "Connected");
    await nodeIs(west, "KubeletReady");
    await eventually(west.getNode).toMatchObject({
      metadata: { labels: { a: "1" } },
      status: { images, capacity: { "example.com/gpu": "1" } },
    });
    expect(await pods.kubectl(["get", "advertisement,tunnelendpoint", name])).toMatch(
      /Valid +2[^]*Connected +172.16.0.0\/15/,
    );

    const theirs = { labels: { theirs: "kept" }, annotations: { theirs: "kept" } };
    await pods.client.patch(resources.nodes, { name }, { metadata: theirs }, { type: "merge" });
    await setOffer(west, { resources: { cpu: 3 }, labels: { b: "2" } });
    await eventually(async () => (await west.getNode())?.metadata?.labels?.a).toBeUndefined();
    const { metadata, status } = (await west.getNode())!;
    expect([status?.capacity, status?.images]).toEqual([{ cpu: "3", memory: "0", pods: "110" }, undefined]);
    expect(metadata).toMatchObject(theirs);

    const there = await running(west, "p", {
      containers: [{ ...sleeper, envFrom: [{ secretRef: { name: "s", optional: true } }] }],
    });
    const [, second, third, fourth] = there.status!.podIP!.split(".").map(Number);
    expect((await pods.get("p"))?.status?.podIPs).toEqual([{ ip: `172.${second - 2}.${third}.${fourth}` }]);
    await pods.kubectl(["create", "service", "clusterip", "db", "--tcp=80"]);
    const endpoints = ["10.244.3.7", "192.0.2.9"].map((address) => ({ addresses: [address] }));
    const slice = { namespace: pods.namespace, name: "db", labels: { "kubernetes.io/service-name": "db" } };
    await pods.client.create(resources.endpointSlices, { metadata: slice, addressType: "IPv4", endpoints });
    await eventually(() => west.kubectl(["get", "endpointslices", "-o", "jsonpath={..addresses[0]}"])).toBe(
      "10.70.3.7 192.0.2.9",
    );

    await pods.client.delete(tunnelEndpoints, { name });
    await nodeIs(west, "NoTunnel");
    expect((await pods.until("p", (pod) => !pod.status?.podIP)).status?.phase).toBe("Running");
    await pods.ready("p", "False");
    await setOffer(west, { resources: { cpu: 3 }, expires: "2020-01-01T00:00:00Z" });
    await setTunnel(west, "Connected", { remotePods: [{ cidr: "10.250.0.0/16", seenAs: "None" }] });
    await nodeIs(west, "OfferExpired");
    expect((await pods.ready("p")).status?.podIP).toBe(there.status!.podIP);
    await send(west, "late");
    await hasReason(west, "late", "OfferExpired");
    expect(await uidThere(west, "p")).toBe(there.metadata.uid);

    await west.kubectl(["create", "configmap", "theirs"]);
    const template = {
      metadata: { labels: { a: "b" } },
      spec: {
        nodeSelector: { "kubernetes.io/hostname": name },
        tolerations: [{ operator: "Exists" }],
        containers: [sleeper],
      },
    };
    const daemons = {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata: { name: "d" },
      spec: { selector: { matchLabels: { a: "b" } }, template },
    };
    await pods.kubectl(["create", "-f", "-"], { input: JSON.stringify(daemons) });
    await eventually(() => pods.kubectl(["get", "pods", "-l", "a=b"])).toContain("DaemonSetNotServed");
    await pods.kubectl(["delete", "advertisement", name]);
    await eventually(west.getNode).toBeUndefined();
    expect(await pods.kubectl(["get", "pods", "-l", "a!=b", "-o", "name"])).toBe("");
    expect(await west.kubectl(["get", "pods,secrets,services,configmaps", "-o", "name"])).toBe(
      "configmap/kube-root-ca.crt\nconfigmap/theirs\n",
    );
  });

  test("its own offer is a share of what others leave, and a pod that fits no remote node says so", async (context) => {
    const west = await ownPeering(context, {
      ...on("small"),
      network: "none",
      offer: { share: "75%", labels: ["pool"] },
    });
    const capacity = async () => (await west.getNode())?.status?.capacity;
    await eventually(capacity).toEqual({ cpu: "6", memory: "12Gi", pods: "15" });
    await eventually(async () => (await west.getNode())?.metadata?.labels?.pool).toBe("small");
    const asking = (cpu: string) => ({ containers: [{ ...sleeper, resources: { requests: { cpu } } }] });
    await running(west, "ours", asking("1"));
    expect((await west.pods.get("ours"))?.status?.podIP).toBeUndefined();
    const spec = { ...asking("2"), nodeName: "small-0", automountServiceAccountToken: false };
    await west.client.create(resources.pods, {
      metadata: { namespace: await west.there(), name: "theirs" },
      spec,
    } as Pod);
    await eventually(capacity).toEqual({ cpu: "4500m", memory: "12Gi", pods: "14" });

    await send(west, "large", asking("4200m"));
    expect(await hasReason(west, "large", "Unschedulable")).toContain("Insufficient cpu");
    await send(west, "theirs");
    expect(await hasReason(west, "theirs", "RemoteConflict")).toContain("that is not this node's");
  });

  test("the kinds refuse what is malformed", async () => {
    const metadata = { name: uniqueName("bad") };
    const { client } = sim.pods;
    await expect(client.create(advertisements, { metadata, spec: { resources: { cpu: "-1" } } })).rejects.toThrow(
      "spec.resources.cpu",
    );
    const tunnel = (range: object) =>
      client.create(tunnelEndpoints, { metadata, spec: { remotePods: [range as never] } });
    await expect(tunnel({ cidr: "10.0.0/8" })).rejects.toThrow("cidr must be a range");
    await expect(tunnel({ cidr: "10.0.0.0/8", seenAs: "fd00::/64" })).rejects.toThrow("same family");
  });
});

describe.concurrent("pods", () => {
  test("placement and identity are translated, and all else is kept", async () => {
    const kept = {
      hostUsers: false,
      dnsConfig: { searches: ["a.test"] },
      resources: { requests: { cpu: "1" } },
      hostname: "h",
    };
    const topologySpreadConstraints = [{ maxSkew: 1, topologyKey: "zone", whenUnsatisfiable: "DoNotSchedule" }];
    const { spec } = await running(sim, "fields", {
      ...kept,
      topologySpreadConstraints,
      tolerations: [{ operator: "Exists" }],
    });
    expect(spec).toMatchObject({
      ...kept,
      nodeName: "sim",
      nodeSelector: { pool: "sim" },
      automountServiceAccountToken: false,
    });
    expect([spec.topologySpreadConstraints, spec.tolerations?.filter(({ key }) => !key)]).toEqual([undefined, []]);

    await send(sim, "host", { hostPID: true });
    expect(await hasReason(sim, "host", "HostAccessRefused")).toContain("spec.hostPID");
    await send(sim, "onward", {}, { labels: { "cluster.farlet.io/origin": "elsewhere" } });
    expect(await hasReason(sim, "onward", "Refused")).toContain("not sent on");
  });

  test("a pod goes to no further cluster's node, and a namespace of others is left alone", async (context) => {
    const label = { metadata: { labels: { "liqo.io/type": "virtual-node" } } };
    await sim.client.patch(resources.nodes, { name: "onward" }, label, { type: "merge" });
    const west = await ownPeering(context, { ...on("onward"), remoteNamespaces: "same", offer: { manual: true } });
    const name = west.pods.namespace;
    await setOffer(west, { resources: { cpu: 1 } });
    await west.client.create(resources.namespaces, { metadata: { name } });
    await send(west, "p");
    expect(await hasReason(west, "p", "RemoteConflict")).toContain(`namespace ${name}`);

    await west.farlet.kill();
    west.configure({ remoteNamespaces: { [name]: name } });
    await west.farlet.start();
    expect(await hasReason(west, "p", "Unschedulable")).toContain("didn't match Pod's node affinity");
  });

  test("in a namespace made in advance, with its rights alone, a refusal shows and is retried", async (context) => {
    const tenant = await remote.cluster.createNamespace("tenant");
    const west = await ownPeering(context, async (namespace) => ({
      ...on("sim"),
      remoteNamespaces: { [namespace]: tenant },
    }));
    await remote.cluster.kubectl(["-n", tenant, "create", "quota", "none", "--hard=pods=0"]);
    await eventually(() =>
      remote.cluster.kubectl(["-n", tenant, "get", "quota", "none", "-o", "jsonpath={.status.used}"]),
    ).toContain("pods");
    await send(west, "p");
    expect(await hasReason(west, "p", "RemoteRefused")).toContain("exceeded quota");
    await remote.cluster.kubectl(["-n", tenant, "delete", "quota", "none"]);
    await west.pods.ready("p");
    expect(await west.there()).toBe(tenant);
  });

  test("without storageClasses, a pod with a claim is refused", async (context) => {
    const west = await ownPeering(context, { ...on("sim"), storageClasses: {} });
    await running(west, "plain");
    const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
    const uses = {
      mount: { volumeMounts: [{ name: "v", mountPath: "/v" }] },
      device: { volumeDevices: [{ name: "v", devicePath: "/dev/v" }] },
      unused: {},
    };
    for (const [name, use] of Object.entries(uses)) {
      await send(west, name, { volumes, containers: [{ ...sleeper, ...use }] });
      expect(await hasReason(west, name, "UnsupportedFeature")).toContain("this node has no storageClasses");
      expect(await uidThere(west, name)).toBeUndefined();
    }
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const ephemeral = { name: "own", ephemeral: { volumeClaimTemplate: { spec } } };
    await send(west, "ephemeral", { volumes: [{ name: "scratch", emptyDir: {} }, ephemeral] });
    expect(await hasReason(west, "ephemeral", "UnsupportedFeature")).toContain("The claim ephemeral-own has no volume");
  });

  test("images, resources, labels, gates and debug containers change on the running pod", async () => {
    const { pods } = sim;
    const containers = [{ ...sleeper, resources: { requests: { cpu: "1" } } }];
    await send(
      sim,
      "live",
      { containers, readinessGates: [{ conditionType: "example.com/gate" }] },
      { labels: { old: "1" } },
    );
    await pods.until("live", (pod) => firstContainer(pod)?.ready);
    const uid = await uidThere(sim, "live");
    const patch = (body: object, subresource?: string) =>
      pods.client.patch(resources.pods, { namespace: pods.namespace, name: "live" }, body, {
        type: "strategic",
        subresource,
      });
    await patch({
      metadata: { labels: { old: null, new: "1" } },
      spec: { containers: [{ name: "c", image: "next" }] },
    });
    await patch({ spec: { containers: [{ name: "c", resources: { requests: { cpu: "2" } } }] } }, "resize");
    await patch({ spec: { ephemeralContainers: [{ name: "debug", image: "tools" }] } }, "ephemeralcontainers");
    await patch({ status: { conditions: [{ type: "example.com/gate", status: "True" }] } }, "status");
    const spec = {
      containers: [{ image: "next", resources: { requests: { cpu: "2" } } }],
      ephemeralContainers: [{ name: "debug" }],
    };
    await eventually(() => sim.find(resources.pods, "live")).toMatchObject({ metadata: { uid }, spec });
    await eventually(async () => condition(await sim.find(resources.pods, "live"), "Ready")?.status).toBe("True");
    expect(Object.keys((await sim.find(resources.pods, "live"))!.metadata.labels!)).toEqual([
      "cluster.farlet.io/origin",
      "new",
    ]);
    await pods.until(
      "live",
      (pod) => firstContainer(pod)?.image === "next" && pod.status?.ephemeralContainerStatuses?.[0].state?.running,
    );
    await pods.ready("live");
  });

  test("a pod's result and events come home, and a finished pod never runs again", async () => {
    await send(host, "job", { restartPolicy: "Never", containers: [shell("echo done; exit 3")] });
    const ended = await host.pods.phase("job", "Failed");
    expect([firstContainer(ended)?.state?.terminated?.exitCode, await host.pods.logs("job")]).toEqual([3, "done\n"]);
    await eventually(async () =>
      (await host.pods.events("job")).filter(({ reason }) => reason === "Started"),
    ).toMatchObject([{ count: 1 }]);
    await removeThere(host, (await host.find(resources.pods, "job"))!);
    await running(host, "after-job");
    expect([await uidThere(host, "job"), (await host.pods.get("job"))?.status]).toEqual([undefined, ended.status]);
  });

  test.for(["Always", "OnFailure"])(
    "under %s a removed pod comes back, though it exits with 0",
    async (restartPolicy) => {
      const name = restartPolicy.toLowerCase();
      const there = await running(host, name, { restartPolicy });
      await isUp(name);
      await removeThere(host, there);
      expect((await restarted(host, name, 1)).status?.phase).toBe("Running");
    },
  );

  test("a removed pod that may run only once fails, and does not come back", async () => {
    await removeThere(host, await running(host, "once", { restartPolicy: "Never" }));
    expect((await host.pods.phase("once", "Failed")).status?.reason).toBe("WorkloadLost");
    expect(await uidThere(host, "once")).toBeUndefined();
  });

  test("deletion is graceful and waits for the remote pod, and an old name gets a new pod", async () => {
    const { pods, client } = host;
    const hold = ({ metadata }: Pod, finalizers: string[] | null) =>
      client.patch(resources.pods, metadata, { metadata: { finalizers } }, { type: "merge" });
    const first = await running(host, "name");
    await isUp("name");
    await hold(first, ["example.com/hold"]);
    await removeAtHome(host, "name", 77);
    await eventually(
      async () => firstContainer(await host.find(resources.pods, "name"))?.state?.terminated?.exitCode,
    ).toBe(0);
    expect(await pods.get("name")).toBeDefined();
    await removeAtHome(host, "name", 0);
    await send(host, "name");
    await pods.until("name", (pod) => pod.status?.message?.includes("still stopping"));
    await hold(first, null);
    expect(firstContainer(await pods.ready("name"))?.restartCount).toBe(0);
    expect(await uidThere(host, "name")).not.toBe(first.metadata.uid);

    await send(host, "pending", { containers: [{ ...sleeper, envFrom: [{ configMapRef: { name: "absent" } }] }] });
    await pods.until("pending", (pod) => firstContainer(pod)?.state?.waiting?.reason === "CreateContainerConfigError");
    await removeAtHome(host, "pending");
    await pods.gone("pending");
    expect(await uidThere(host, "pending")).toBeUndefined();
  });
});

describe.concurrent("what follows a pod", () => {
  test("only what a pod refers to is copied, kept current and removed, and nothing of others is touched", async () => {
    const { pods, client } = sim;
    const ref = (name: string) => ({ namespace: pods.namespace, name });
    await pods.client.create(resources.configMaps, { metadata: ref("m"), data: { a: "1" } });
    for (const name of ["s", "unused"])
      await pods.client.create(resources.secrets, { metadata: ref(name), stringData: { a: "1" } });
    const volumes = [{ name: "m", configMap: { name: "m", optional: true } }];
    await running(sim, "user", { volumes, imagePullSecrets: [{ name: "s" }] });
    const data = async () => (await sim.find(resources.configMaps, "m"))?.data;
    expect([await data(), await sim.find(resources.secrets, "unused")]).toEqual([{ a: "1" }, undefined]);
    await pods.client.patch(resources.configMaps, ref("m"), { data: { empty: "" } }, { type: "merge" });
    await eventually(data).toEqual({ a: "1", empty: "" });
    const there = { namespace: await sim.there(), name: "m" };
    await client.patch(resources.configMaps, there, { data: { a: "tampered" } }, { type: "merge" });
    await eventually(data).toEqual({ a: "1", empty: "" });
    await client.delete(resources.configMaps, there);
    await eventually(data).toEqual({ a: "1", empty: "" });
    await pods.client.delete(resources.configMaps, ref("m"));
    await eventually(data).toBeUndefined();
    for (const [skip, copy] of [
      ["true", undefined],
      [null, { a: "MQ==" }],
    ]) {
      await pods.client.patch(
        resources.secrets,
        ref("s"),
        { metadata: { annotations: { "cluster.farlet.io/skip": skip } } },
        { type: "merge" },
      );
      await eventually(async () => (await sim.find(resources.secrets, "s"))?.data).toEqual(copy);
    }
    await removeAtHome(sim, "user");
    await eventually(() => sim.find(resources.secrets, "s")).toBeUndefined();

    const theirs = await client.create(resources.secrets, {
      metadata: { ...there, name: "theirs" },
      stringData: { a: "theirs" },
    });
    await send(sim, "nosy", { volumes: [{ name: "s", secret: { secretName: "theirs" } }] });
    expect(await hasReason(sim, "nosy", "RemoteConflict")).toContain("Secret");
    await removeAtHome(sim, "nosy");
    await pods.gone("nosy");
    expect(await sim.find(resources.secrets, "theirs")).toEqual(theirs);
  });

  test("Services keep their kind, list each backend once, and can opt out", async ({ onTestFinished }) => {
    const home = uniqueName("home");
    const homeNode = await startFarlet(cluster, { providers: [{ type: "simulated", node: home }] });
    onTestFinished(() => homeNode.stop());
    const { pods, client } = sim;
    const { status } = await running(sim, "backend", {}, { labels: { app: "web" } });
    const theirs = await client.create(resources.services, {
      metadata: { namespace: await sim.there(), name: "taken" },
      spec: { ports: [{ port: 1 }] },
    });
    const ports = [{ port: 80 }];
    const specs = {
      web: { type: "NodePort", selector: { app: "web" }, ports },
      headless: { clusterIP: "None", ports },
      alias: { type: "ExternalName", externalName: "example.test" },
      taken: { ports },
    };
    for (const [name, spec] of Object.entries(specs))
      await pods.client.create(resources.services, { metadata: { namespace: pods.namespace, name }, spec });
    const atHome = await send(sim, "at-home", { nodeName: home }, { labels: { app: "web" } });
    const { status: homeStatus } = await pods.ready(atHome.metadata.name);

    const backends = async (api: typeof client, namespace: string) => {
      const { items } = await api.list(resources.endpointSlices, {
        namespace,
        labelSelector: "kubernetes.io/service-name=web",
      });
      return items
        .flatMap(({ endpoints }) => endpoints ?? [])
        .map(({ addresses }) => addresses[0])
        .sort();
    };
    const both = [status!.podIP!, homeStatus!.podIP!].sort();
    await eventually(() => backends(pods.client, pods.namespace)).toEqual(both);
    await eventually(async () => backends(client, await sim.there())).toEqual(both);
    await eventually(() => sim.find(resources.services, "web")).toMatchObject({ spec: { type: "ClusterIP" } });
    await eventually(() => sim.find(resources.services, "headless")).toMatchObject({ spec: specs.headless });
    await eventually(() => sim.find(resources.services, "alias")).toMatchObject({ spec: specs.alias });
    await eventually(() => pods.kubectl(["get", "events", "--field-selector=reason=FailedReflection"])).toContain(
      "service/taken",
    );
    expect(await sim.find(resources.services, "taken")).toEqual(theirs);
    await pods.kubectl(["annotate", "service", "web", "liqo.io/skip-reflection=true"]);
    await eventually(() => sim.find(resources.services, "web")).toBeUndefined();
    await eventually(async () => backends(client, await sim.there())).toEqual([]);
  });

  test("a token is good at home, is renewed when it is due, and goes with its pod", async (context) => {
    const west = await ownPeering(context, on("sim"));
    const { metadata, spec } = await running(west, "p");
    const name = spec.volumes![0].projected!.sources![0].secret!.name!;
    const token = async () =>
      Buffer.from(Object.values((await west.find(resources.secrets, name))!.data!)[0], "base64").toString();
    const userOf = async (text: string) =>
      (await west.pods.client.create(resources.tokenReviews, { spec: { token: text } })).status?.user?.username;
    const first = await token();
    expect(await userOf(first)).toBe(`system:serviceaccount:${west.pods.namespace}:default`);
    expect(spec.containers[0].env).toContainEqual({
      name: "KUBERNETES_SERVICE_PORT",
      value: new URL(cluster.server).port,
    });

    // The shortest life that the API server grants is ten minutes, so the record of this token is made older.
    await west.farlet.kill();
    const record = JSON.parse(
      (await west.find(resources.secrets, name))!.metadata!.annotations!["cluster.farlet.io/grants"],
    );
    for (const grant of Object.values<object>(record.grants))
      Object.assign(grant, { requestedAt: Date.now() - 3_000_000, expiresAt: Date.now() + 600_000 });
    const annotations = { "cluster.farlet.io/grants": JSON.stringify(record) };
    await west.client.patch(
      resources.secrets,
      { namespace: metadata.namespace, name },
      { metadata: { annotations } },
      { type: "merge" },
    );
    await west.farlet.start();
    await eventually(token).not.toBe(first);
    expect(await userOf(await token())).toContain("default");
    await removeAtHome(west, "p");
    await eventually(() => west.find(resources.secrets, name)).toBeUndefined();
  });
});

describe("outages", () => {
  test("a restart disturbs no pod and no copy, and catches up with what happened meanwhile", async () => {
    const { pods, client, farlet } = host;
    const [steady, orphan, lost, once] = await Promise.all([
      ...["steady", "orphan", "lost"].map((name) => running(host, name)),
      running(host, "lost-once", { restartPolicy: "Never" }),
    ]);
    await removeThere(host, lost, 0);
    await restarted(host, "lost", 1);
    const tokens = ({ spec }: Pod) =>
      host.find(resources.secrets, spec.volumes![0].projected!.sources![0].secret!.name!);
    const versions = async () =>
      (
        await Promise.all([host.find(resources.pods, "steady"), tokens(steady), host.find(resources.services, "kept")])
      ).map((one) => one?.metadata?.resourceVersion);
    await pods.kubectl(["create", "service", "clusterip", "kept", "--tcp=80"]);
    await eventually(versions).not.toContain(undefined);
    const [before, status] = [await versions(), (await pods.get("steady"))?.status];

    await farlet.kill();
    await removeAtHome(host, "orphan", 0);
    for (const pod of [lost, once]) await client.delete(resources.pods, pod.metadata, { gracePeriodSeconds: 0 });
    await farlet.start();
    await restarted(host, "lost", 2);
    await pods.phase("lost-once", "Failed");
    await eventually(() => Promise.all([uidThere(host, "orphan"), tokens(orphan)])).toEqual([undefined, undefined]);
    expect([await versions(), (await pods.get("steady"))?.status]).toEqual([before, status]);
    expect(await uidThere(host, "lost-once")).toBeUndefined();
  });

  test("while the remote is down its pods are not Ready, also after a restart, and none is lost", async () => {
    const [survivor, other] = await Promise.all([running(host, "survivor"), running(sim, "survivor")]);
    await remote.cluster.stopComponent("apiServer");
    await sim.farlet.kill();
    await sim.farlet.start();
    for (const west of [host, sim]) {
      await nodeIs(west, "RemoteUnreachable");
      const { status, spec } = await west.pods.ready("survivor", "False");
      expect([status?.phase, spec.tolerations?.filter(({ tolerationSeconds }) => tolerationSeconds)]).toEqual([
        "Running",
        [],
      ]);
    }
    await removeAtHome(host, "steady");
    await remote.cluster.startComponent("apiServer");
    for (const west of [host, sim]) expect(firstContainer(await west.pods.ready("survivor"))?.restartCount).toBe(0);
    expect([await uidThere(host, "survivor"), await uidThere(sim, "survivor")]).toEqual([
      survivor.metadata.uid,
      other.metadata.uid,
    ]);
    await host.pods.gone("steady");
  });

  test("it does not start with another rule for a namespace that has pods", async () => {
    await host.farlet.kill();
    host.configure({ remoteNamespaces: "same" });
    await expect(host.farlet.start()).rejects.toThrow("remoteNamespaces has changed");
    const entry = { type: "cluster", node: host.node, kubeconfig: host.kubeconfig, remoteNamespaces: "same" };
    expect(await doctorFinding(host.farlet, entry, "home cluster")).toMatch(/^failed: remoteNamespaces has changed/);
  });

  test("pointed at another cluster, it makes nothing there and loses nothing", async () => {
    await sim.farlet.kill();
    sim.configure({ kubeconfig: cluster.kubeconfig });
    await sim.farlet.start();
    await eventually(async () => (await sim.readiness())?.message).toContain("is another cluster");
    expect(firstContainer(await sim.pods.ready("survivor", "False"))?.state?.running).toBeDefined();
    expect(await sim.pods.client.find(resources.namespaces, { name: await sim.there() })).toBeUndefined();
  });
});
