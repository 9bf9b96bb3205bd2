import { podsServingCondition } from "../../kube/api/nodes.ts";
import { parseQuantity } from "../../kube/api/quantity.ts";
import type { Node, NodeCondition, NodeStatus, NodeSystemInfo } from "../../kube/api/types.ts";
import type { Passage } from "../../relay/link.ts";
import { endpointOf, relayCondition, relayPort, type Endpoint } from "../../relay/protocol.ts";
import type { Cause, NodeDescription, ResourceList } from "../../sdk/provider.ts";
import { version } from "../../version.ts";
import type { Supports } from "../pod/admission.ts";
import { mergeList, mergeMap, readManagedKeys } from "./managed-keys.ts";

export interface NodeInputs {
  description: NodeDescription;
  /** Why the node is not Ready, from its description or from a failing backend. */
  notReady: Cause | undefined;
  providerType: string;
  supports?: Supports;
  /** The API server's minor version, if it is known. */
  serverMinor?: number;
  hostIP: string;
  port: number;
  /** Set if calls come through the relay. */
  passage?: Passage;
  now: string;
}

type Verdict = NonNullable<NodeDescription["conditions"]>[number];

const followedMinor = 34;
const firstMinorWithFeatures = 35;
const architectures: Record<string, string> = { x64: "amd64", ia32: "386", ppc64: "ppc64le" };

export function capacityOf({ capacity }: NodeDescription): ResourceList {
  return { pods: "110", ...capacity };
}

export function allocatableOf(description: NodeDescription): ResourceList {
  return { ...capacityOf(description), ...description.allocatable };
}

/**
 * Tools read this as the version of the kubelet whose behaviour the node has. A kubelet may never be ahead of its API
 * server, and at most three minor versions behind. Two leave room for the cluster's next upgrade.
 */
function kubeletVersion(serverMinor = followedMinor): string {
  return `v1.${Math.min(serverMinor, Math.max(followedMinor, serverMinor - 2))}.0-farlet-${version}`;
}

/**
 * The scheduler keeps a pod that needs such a feature off the nodes that do not declare it. Kubernetes has others, but
 * farlet cannot tell whether a backend has those.
 */
function declaredFeatures({ supports = [], serverMinor = 0 }: NodeInputs): string[] | undefined {
  const restartsAll = supports === "everything" || supports.includes("otherRestartRules");
  return restartsAll && serverMinor >= firstMinorWithFeatures ? ["RestartAllContainersOnContainerExits"] : undefined;
}

export function systemInfo({
  description,
  providerType,
  serverMinor,
}: Pick<NodeInputs, "description" | "providerType" | "serverMinor">): NodeSystemInfo {
  return {
    machineID: "",
    systemUUID: "",
    bootID: "",
    kernelVersion: "",
    osImage: "",
    kubeProxyVersion: "",
    containerRuntimeVersion: `${providerType}://${version}`,
    kubeletVersion: kubeletVersion(serverMinor),
    operatingSystem: "linux",
    architecture: architectures[process.arch] ?? process.arch,
    ...description.nodeInfo,
  };
}

export function ourConditions({ description, notReady, passage }: NodeInputs): Verdict[] {
  const calm = (type: string, reason: string): Verdict => ({ type, status: "False", reason });
  const verdicts = [
    calm("MemoryPressure", "KubeletHasSufficientMemory"),
    calm("DiskPressure", "KubeletHasNoDiskPressure"),
    calm("PIDPressure", "KubeletHasSufficientPID"),
    ...(description.conditions ?? []),
    ...(passage
      ? [{ type: relayCondition, status: passage.status, reason: passage.reason, message: passage.message }]
      : []),
    ...(notReady && description.podsMeanwhile === "unaffected"
      ? [{ type: podsServingCondition, status: "True", reason: notReady.reason }]
      : []),
    notReady
      ? { type: "Ready", status: "False", ...notReady }
      : { type: "Ready", status: "True", reason: "KubeletReady", message: "farlet is posting ready status" },
  ];
  return mergeList([], [], verdicts, ({ type }) => type);
}

/** The API server rewrites 1024Mi as 1Gi, which is no change. */
function mergeResources(stored: ResourceList = {}, before: string[], ours: ResourceList): ResourceList {
  const spelled = Object.entries(ours).map(([name, amount]): [string, string] => {
    const known = Object.hasOwn(stored, name) ? stored[name] : undefined;
    return [name, known !== undefined && parseQuantity(known) === parseQuantity(amount) ? known : amount];
  });
  return mergeMap(stored, before, Object.fromEntries(spelled));
}

/**
 * A Node that waits for the relay keeps its endpoint, so that the relay keeps its port. A new one shows the relay's own
 * port meanwhile, since the hub's kube-proxy needs an address, and exits when that changes.
 */
function dialledEndpoint(stored: Node | undefined, { hostIP, port, passage }: NodeInputs): Endpoint {
  const known = passage && (passage.endpoint ?? endpointOf(stored));
  return known ?? (passage?.address ? { address: passage.address, port: relayPort } : { address: hostIP, port });
}

/** The status that a Node should have. Conditions and resources that others added survive. */
export function nodeStatus(stored: Node | undefined, inputs: NodeInputs): NodeStatus {
  const { description, now } = inputs;
  const { address, port } = dialledEndpoint(stored, inputs);
  const { status = {} } = stored ?? {};
  const before = readManagedKeys(stored);
  const conditions = ourConditions(inputs).map((verdict): NodeCondition => {
    const same = status.conditions?.find(({ type, status }) => type === verdict.type && status === verdict.status);
    return { ...verdict, lastHeartbeatTime: now, lastTransitionTime: same?.lastTransitionTime ?? now };
  });
  const capacity = mergeResources(status.capacity, before.resources, capacityOf(description));
  // As on a kubelet, a resource that someone adds to the capacity becomes allocatable.
  const allocatable = mergeResources(status.allocatable, Object.keys(status.allocatable ?? {}), {
    ...capacity,
    ...description.allocatable,
  });
  const addresses = [{ type: "InternalIP", address }, ...(description.addresses ?? [])];
  return {
    ...status,
    capacity,
    allocatable,
    conditions: mergeList(status.conditions, before.conditions, conditions, ({ type }) => type),
    addresses: mergeList([], [], addresses, ({ type, address }) => `${type}/${address}`),
    images: description.images ?? status.images,
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
    nodeInfo: systemInfo(inputs),
    declaredFeatures: declaredFeatures(inputs),
  };
}
