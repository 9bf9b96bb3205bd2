// What follows a pod only where it is asked for, and claims that grow. No ingress controller, cloud or CSI driver runs
// here, so the tests write the status that those would.

import { describe, expect, test, type TestContext } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { advertisements } from "../../../src/providers/cluster/node/kinds.ts";
import { cluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { peer, type Peering } from "../../support/peering.ts";
import { condition } from "../../support/pods.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";
import { nodeIs, running } from "../../support/remote-node.ts";

const remote = useRemoteCluster(() => [{ type: "simulated", node: "sim" }]);
const words = (line: string) => line.split(" ");
const merge = { type: "merge" } as const;

async function ownPeering({ onTestFinished }: TestContext, options: Parameters<typeof peer>[1]) {
  const west = await peer(remote.cluster, options);
  onTestFinished(west.stop);
  await nodeIs(west, "KubeletReady");
  return west;
}
const restart = async ({ farlet }: Peering) => (await farlet.kill(), farlet.start());
const create = ({ pods }: Peering, kind, name: string, content: object, annotations?: object) =>
  pods.client.create(kind, { metadata: { namespace: pods.namespace, name, annotations }, ...content });
const change = ({ pods }: Peering, kind, name: string, patch: object, subresource?: string) =>
  pods.client.patch(kind, { namespace: pods.namespace, name }, patch, { ...merge, subresource });
const atHome = ({ pods }: Peering, kind, name: string) => pods.client.get(kind, { namespace: pods.namespace, name });
const setStatus = async (west: Peering, kind, name: string, status: object) =>
  west.client.patch(kind, { namespace: await west.there(), name }, { status }, { ...merge, subresource: "status" });
const addresses = (...ingress: object[]) => ({ loadBalancer: { ingress } });
const shown = async (west: Peering, kind, name: string) => (await atHome(west, kind, name)).status.loadBalancer.ingress;
const warnings = async ({ pods }: Peering, namespace = pods.namespace) =>
  (await pods.client.list(resources.events, { namespace, fieldSelector: "type=Warning" })).items
    .map(({ involvedObject, reason, message }) => `${reason} ${involvedObject.name} ${message}`)
    .join("\n");
const keysThere = async (west: Peering) =>
  (await west.client.list(resources.secrets, { namespace: await west.there() })).items
    .flatMap(({ data }) => (data?.["tls.key"] ? atob(data["tls.key"]) : []))
    .sort();
const tls = (key: string) => ({
  type: "kubernetes.io/tls",
  stringData: { "tls.crt": "certificate", "tls.key": key, password: "ours" },
});
const ingress = (ingressClassName: string | undefined, secretName: string) => ({
  spec: { ingressClassName, defaultBackend: { service: { name: "web", port: { number: 80 } } }, tls: [{ secretName }] },
});
const balancer = (more: object = {}) => ({
  spec: { type: "LoadBalancer", selector: { app: "web" }, ports: [{ port: 80 }], ...more },
});
const exposed = { ingressClasses: { front: "edge" }, loadBalancerClasses: { "": "" } };

describe.concurrent("Ingresses and load balancers", () => {
  test("an Ingress of a named class follows with its Secret, and leaves nothing once the class is taken out", async (context) => {
    const west = await ownPeering(context, exposed);
    const { ingresses, secrets } = resources;
    const annotations = { "example.com/allow": "10.0.0.0/8", "example.com/old": "", "cert-manager.io/issuer": "i" };
    await create(west, secrets, "private", tls("private"));
    await create(west, ingresses, "inner", ingress("other", "private"));
    await create(west, ingresses, "taken", ingress("other", "private"));
    await create(west, ingresses, "door", ingress("front", "public"), annotations);
    await running(west, "p");
    await west.client.create(ingresses, {
      metadata: { namespace: await west.there(), name: "taken" },
      ...ingress("edge", "x"),
    });
    await change(west, ingresses, "taken", { spec: { ingressClassName: "front" } });
    await eventually(() => warnings(west)).toMatch(/FailedReflection taken .*not this node's/);
    await eventually(() => warnings(west)).toMatch(/NotReflected inner .*ingressClasses/);

    await create(west, secrets, "public", tls("first"));
    await eventually(() => keysThere(west)).toEqual(["first"]);
    await change(west, secrets, "public", tls("renewed"));
    await eventually(() => keysThere(west)).toEqual(["renewed"]);
    const copy = (await west.find(ingresses, "door"))!;
    const secret = () => west.find(secrets, copy.spec!.tls![0].secretName!);
    const { metadata, type, data } = (await secret())!;
    expect(Object.keys(data!)).toEqual(["tls.crt", "tls.key"]);
    expect([copy.spec!.ingressClassName, type]).toEqual(["edge", "kubernetes.io/tls"]);
    const carried = async () =>
      Object.keys((await west.find(ingresses, "door"))!.metadata!.annotations!).filter(
        (key) => !key.includes("farlet"),
      );
    expect(await carried()).toEqual(["example.com/allow", "example.com/old"]);
    await setStatus(west, ingresses, "door", addresses({ hostname: "edge.test" }));
    await eventually(() => shown(west, ingresses, "door")).toEqual([{ hostname: "edge.test" }]);

    await restart(west);
    await change(west, ingresses, "door", { metadata: { annotations: { "example.com/old": null } } });
    await eventually(carried).toEqual(["example.com/allow"]);
    expect((await secret())?.metadata?.uid).toBe(metadata?.uid);
    expect((await west.find(ingresses, "door"))?.metadata?.uid).toBe(copy.metadata?.uid);

    west.configure({ ingressClasses: {} });
    await restart(west);
    await eventually(() => keysThere(west)).toEqual([]);
    await eventually(() => shown(west, ingresses, "door")).toBeUndefined();
    expect(await west.kubectl(words("get ingresses -o jsonpath={..metadata.name}"))).toBe("taken");
  });

  test("a load balancer's address comes home until a controller there has its own, and goes with the peering", async (context) => {
    const west = await ownPeering(context, exposed);
    const { services } = resources;
    const loadBalancerSourceRanges = ["192.0.2.0/24"];
    await create(west, services, "web", balancer({ loadBalancerSourceRanges, externalTrafficPolicy: "Local" }));
    await create(west, services, "shared", balancer());
    await create(west, services, "inner", balancer({ loadBalancerClass: "example.com/other" }));
    await create(west, resources.secrets, "public", tls("key"));
    await create(west, resources.ingresses, "door", ingress("front", "public"));
    await running(west, "p");
    const first = (await west.find(services, "web"))!;
    expect(first.spec).toMatchObject({
      type: "LoadBalancer",
      loadBalancerSourceRanges,
      externalTrafficPolicy: "Local",
    });
    expect((await west.find(services, "inner"))?.spec?.type).toBe("ClusterIP");
    for (const name of ["web", "shared"]) {
      await setStatus(west, services, name, addresses({ ip: "203.0.113.7" }));
      await eventually(() => shown(west, services, name)).toEqual([{ ip: "203.0.113.7", ipMode: "Proxy" }]);
    }
    const own = [{ ip: "198.51.100.1", ipMode: "VIP" }];
    await change(west, services, "shared", { status: addresses(...own) }, "status");
    await setStatus(west, services, "shared", addresses({ ip: "203.0.113.8" }));
    const noted = async (name: string) =>
      (await atHome(west, services, name)).metadata.annotations?.[`address.cluster.farlet.io/${west.node}`];
    await eventually(() => noted("shared")).toBe("203.0.113.8");
    expect(await shown(west, services, "shared")).toEqual(own);

    await restart(west);
    await change(west, services, "web", { spec: { sessionAffinity: "ClientIP" } });
    await eventually(() => west.find(services, "web")).toMatchObject({
      metadata: { uid: first.metadata!.uid },
      spec: { ...first.spec, sessionAffinity: "ClientIP" },
      status: addresses({ ip: "203.0.113.7" }),
    });
    await change(west, services, "shared", { spec: { type: "ClusterIP" } });
    await eventually(async () => (await west.find(services, "shared"))?.spec?.type).toBe("ClusterIP");
    await eventually(() => noted("shared")).toBeUndefined();
    await eventually(() => keysThere(west)).toEqual(["key"]);

    // Somebody else's object keeps the namespace, so what goes is removed by farlet itself.
    await west.kubectl(words("create configmap stays"));
    await west.pods.client.delete(advertisements, { name: west.node });
    await eventually(() => west.pods.client.find(advertisements, { name: west.node })).toBeUndefined();
    expect(await west.kubectl(words("get ingresses,services,secrets -o name"))).toBe("");
    expect([await shown(west, services, "web"), await noted("web")]).toEqual([undefined, undefined]);
  });

  test("with the remote rights of release 0.1 pods run, no Secret leaves, and the peering can end", async (context) => {
    const west = await ownPeering(context, exposed);
    const roles = {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      plural: "clusterroles",
      namespaced: false,
    };
    const role = await west.client.get(roles, { name: `farlet-${west.node}` });
    const later = ["*", "ingresses", "networkpolicies", "poddisruptionbudgets"];
    await west.client.update(roles, {
      ...role,
      rules: role.rules.filter((rule) => !later.includes(rule.resources[0])),
    });
    await restart(west);
    await create(west, resources.secrets, "public", tls("key"));
    await create(west, resources.ingresses, "door", ingress("front", "public"));
    await running(west, "p");
    await eventually(() => warnings(west)).toMatch(/FailedReflection door .*cannot list resource "ingresses"/);
    expect(await keysThere(west)).toEqual([]);
    await west.pods.client.delete(advertisements, { name: west.node });
    await eventually(() => west.pods.client.find(advertisements, { name: west.node })).toBeUndefined();
  });
});

test.concurrent("a namespace without a pod has its Services copied once the operator or its label asks", async (context) => {
  const west = await ownPeering(context, async (namespace) => ({
    ...exposed,
    remoteNamespaces: "same",
    serviceNamespaces: [namespace],
  }));
  const { client, namespace: listed } = west.pods;
  const data = await cluster.createNamespace("data");
  const label = (value: string | null) =>
    client.patch(
      resources.namespaces,
      { name: data },
      { metadata: { labels: { [`copy.cluster.farlet.io/${west.node}`]: value } } },
      merge,
    );
  const copyIn = (namespace: string) => west.client.find(resources.services, { namespace, name: "db" });
  for (const namespace of [listed, data])
    await client.create(resources.services, { metadata: { namespace, name: "db" }, ...balancer() });
  await eventually(() => copyIn(listed)).toMatchObject({ spec: { type: "ClusterIP" } });
  await label("yes");
  await eventually(() => warnings(west, data)).toContain('must be "services" or "all"');
  expect(await west.client.find(resources.namespaces, { name: data })).toBeUndefined();
  await label("all");
  await eventually(() => copyIn(data)).toMatchObject({ spec: { type: "LoadBalancer" } });

  const before = [await copyIn(listed), await copyIn(data)];
  await restart(west);
  for (const namespace of [listed, data]) {
    await client.create(resources.services, { metadata: { namespace, name: "next" }, ...balancer() });
    await eventually(() => west.client.find(resources.services, { namespace, name: "next" })).toBeDefined();
  }
  expect([await copyIn(listed), await copyIn(data)]).toEqual(before);
  await label("services");
  await eventually(() => copyIn(data)).toMatchObject({ spec: { type: "ClusterIP" } });
  await label(null);
  await eventually(() => copyIn(data)).toBeUndefined();

  await client.delete(advertisements, { name: west.node });
  await eventually(() => client.find(advertisements, { name: west.node })).toBeUndefined();
  expect(await copyIn(listed)).toBeUndefined();
  await eventually(() => west.client.find(resources.namespaces, { name: listed })).toBeUndefined();
});

test.concurrent("a claim shows the remote's refusal to expand, and its new capacity only once the remote has it", async (context) => {
  const west = await ownPeering(context, async (namespace) => ({ storageClasses: { [namespace]: "disks" } }));
  const { persistentVolumeClaims: claims, persistentVolumes, storageClasses } = resources;
  const { client, namespace: className } = west.pods;
  const isExpandable = async () => (await client.find(storageClasses, { name: className }))?.allowVolumeExpansion;
  await eventually(isExpandable).toBe(true);
  // As release 0.1 made it.
  await client.patch(storageClasses, { name: className }, { allowVolumeExpansion: null }, merge);
  await eventually(isExpandable).toBe(true);

  const accessModes = ["ReadWriteOnce"];
  const asking = (storage: string) => ({ resources: { requests: { storage } } });
  await west.client.create(storageClasses, { metadata: { name: "disks" }, provisioner: "example.com/disks" });
  const disk = {
    storageClassName: "disks",
    accessModes,
    capacity: { storage: "1Gi" },
    csi: { driver: "example.com", volumeHandle: "1" },
  };
  await west.client.create(persistentVolumes, { metadata: { name: "disk" }, spec: disk });
  await create(west, claims, "data", { spec: { storageClassName: className, accessModes, ...asking("1Gi") } });
  await west.pods.apply("p", {
    containers: [{ name: "c", image: "none" }],
    volumes: [{ name: "v", persistentVolumeClaim: { claimName: "data" } }],
  });
  await west.pods.ready("p");
  const claim = () => atHome(west, claims, "data");
  const name = (await claim()).spec.volumeName;
  const capacities = async () => [
    (await claim()).status.capacity.storage,
    (await client.get(persistentVolumes, { name })).spec!.capacity!.storage,
  ];

  await change(west, claims, "data", { spec: asking("2Gi") });
  await eventually(async () => condition(await claim(), "ControllerResizeError")?.message).toMatch(
    /remote cluster refuses.*must support resize/,
  );
  await eventually(() => warnings(west)).toMatch(/VolumeResizeFailed data .*must support resize/);
  await west.client.patch(storageClasses, { name: "disks" }, { allowVolumeExpansion: true }, merge);
  await eventually(() => west.find(claims, name)).toMatchObject({ spec: asking("2Gi") });
  await setStatus(west, claims, name, { conditions: [{ type: "FileSystemResizePending", status: "True" }] });
  await eventually(async () => (await claim()).status.conditions).toMatchObject([{ type: "FileSystemResizePending" }]);
  expect(await capacities()).toEqual(["1Gi", "1Gi"]);
  await setStatus(west, claims, name, { capacity: { storage: "3Gi" }, conditions: [] });
  await eventually(capacities).toEqual(["3Gi", "3Gi"]);
  expect((await claim()).status.conditions).toBeUndefined();
});
