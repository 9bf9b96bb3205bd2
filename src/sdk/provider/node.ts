import type { ContainerImage, Node, NodeAddress, NodeCondition, NodeSystemInfo, Taint } from "../../kube/api/types.ts";

/** Quantities by resource name, such as `{ cpu: "8", memory: "16Gi" }`. */
export type ResourceList = Record<string, string>;

export interface NodeDescription {
  name: string;
  /** `pods` defaults to 110. */
  capacity: ResourceList;
  /** Defaults to `capacity`, resource by resource. */
  allocatable?: ResourceList;
  /** Added to the usual labels, and overridden by the configuration's. */
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  /** Replaces the taint `virtual-kubelet.io/provider`. The configuration's `taints` replace these in turn. */
  taints?: Taint[];
  /** Further addresses. The first `InternalIP` is always that of the kubelet port. */
  addresses?: NodeAddress[];
  /** `operatingSystem` and `architecture` default to this host's, and become the labels of those names. */
  nodeInfo?: Partial<NodeSystemInfo>;
  /** What the backend has at hand, which the scheduler prefers. */
  images?: readonly ContainerImage[];
  /** Conditions other than Ready. The three pressure conditions default to False. */
  conditions?: Pick<NodeCondition, "type" | "status" | "reason" | "message">[];
  /** While set, the node's Ready condition is False, for this reason. */
  notReady?: { reason: string; message: string };
  /** While the node is not Ready, no pod turns Ready. `unaffected` lifts that, and `notReady` also takes the others out. */
  podsMeanwhile?: "unaffected" | "notReady";
}

/** Of what stands behind a node. `shutDown` and `gone` are proof that none of its pods runs: say them only when sure. */
export type InstanceState = "exists" | "shutDown" | "gone" | "unknown";

/** Asked of a node that is not Ready, or has been deleted. A throw counts as `unknown`. */
export type InstanceLookup = (node: Node, signal: AbortSignal) => InstanceState | Promise<InstanceState>;
