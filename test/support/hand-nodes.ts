import * as resources from "../../src/kube/api/resources.ts";
import { microTimestamp, timestamp } from "../../src/kube/api/time.ts";
import type { Node, Pod, Taint, Toleration } from "../../src/kube/api/types.ts";
import { uniqueName } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { clientOf, condition } from "./pods.ts";

export const unreachable = "node.kubernetes.io/unreachable";
export const notReady = "node.kubernetes.io/not-ready";

/** For both taints of an outage. Undefined is for ever. */
export function tolerating(tolerationSeconds?: number): Toleration[] {
  return [notReady, unreachable].map((key) => ({ key, operator: "Exists", effect: "NoExecute", tolerationSeconds }));
}

export type HandNodes = Awaited<ReturnType<typeof handNodes>>;

/** Nodes and pods with no kubelet, so that a test says what each reports and when. */
export async function handNodes(cluster: { kubeconfig: string }) {
  const client = await clientOf(cluster);
  const namespace = uniqueName("pods");
  await client.create(resources.namespaces, { metadata: { name: namespace } });
  await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } }).catch(() => {});
  const conditions = (status: string, time: number) => [
    {
      type: "Ready",
      status,
      reason: "ByHand",
      lastHeartbeatTime: timestamp(time),
      lastTransitionTime: timestamp(time),
    },
  ];
  const node = (name: string) => client.find(resources.nodes, { name });
  const pod = (name: string) => client.find(resources.pods, { namespace, name });
  const patchNode = (name: string, patch: object, subresource?: string) =>
    client.patch(resources.nodes, { name }, patch, { type: "strategic", subresource });
  return {
    client,
    namespace,
    node,
    pod,
    patchNode,
    /** With `ready: null` it never reports. Each has a zone of its own unless the labels name one. */
    async addNode(this: void, labels: object = {}, ready: string | null = "True", more: Node = {}) {
      const name = more.metadata?.name ?? uniqueName("n");
      const metadata = {
        ...more.metadata,
        name,
        labels: { "topology.kubernetes.io/zone": name, "kubernetes.io/hostname": name, ...labels },
      };
      const status = { conditions: ready ? conditions(ready, Date.now()) : [], capacity: { pods: "10" } };
      await client.create(resources.nodes, { ...more, metadata, status });
      return name;
    },
    report: (name: string, ready: string, time = Date.now()) =>
      patchNode(name, { status: { conditions: conditions(ready, time) } }, "status"),
    async renew(this: void, name: string, time = Date.now()) {
      const [ref, spec] = [{ namespace: "kube-node-lease", name }, { renewTime: microTimestamp(time) }];
      await client
        .patch(resources.leases, ref, { spec }, { type: "merge" })
        .catch(() => client.create(resources.leases, { metadata: ref, spec }));
    },
    async addTaint(this: void, name: string, taint: Taint) {
      const add = async () => {
        const { metadata, spec } = (await node(name))!;
        return patchNode(name, {
          metadata: { resourceVersion: metadata!.resourceVersion },
          spec: { taints: [...(spec?.taints ?? []), taint] },
        });
      };
      await eventually(add).toBeDefined();
    },
    /** A pod that is Running and Ready. */
    async addPod(this: void, nodeName: string, tolerations = tolerating(), metadata: object = {}) {
      const spec = {
        nodeName,
        tolerations,
        automountServiceAccountToken: false,
        containers: [{ name: "c", image: "none" }],
      };
      const { metadata: made } = await client.create(resources.pods, {
        metadata: { namespace, name: uniqueName("p"), ...metadata },
        spec,
      } as Pod);
      const status = {
        phase: "Running",
        conditions: ["Ready", "ContainersReady"].map((type) => ({ type, status: "True" })),
      };
      await client.patch(resources.pods, made, { status }, { type: "strategic", subresource: "status" });
      return made.name;
    },
    readiness: async (name: string) => condition(await node(name), "Ready"),
    /** As `KEY:EFFECT`, without the keys' domains. */
    taints: async (name: string) =>
      ((await node(name))?.spec?.taints ?? []).map(({ key, effect }) => `${key.replace(/.*\//, "")}:${effect}`).sort(),
    held: async (name: string) => (await node(name))?.metadata?.annotations?.["farlet.io/eviction-held"]?.split(":")[0],
    isEvicted: async (name: string) => (await pod(name))?.metadata.deletionTimestamp !== undefined,
    async events(this: void, name: string) {
      const { items } = await client.list(resources.events, { fieldSelector: `involvedObject.name=${name}` });
      return items.map(({ reason }) => reason);
    },
  };
}
