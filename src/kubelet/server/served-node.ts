import type { Pod } from "../../kube/api/types.ts";
import type { PodStreams } from "../../sdk/provider.ts";

/** What a kubelet port needs to know of the node that it serves. */
export interface ServedNode {
  readonly name: string;
  /** The provider's type, for messages such as "provider simulated does not support exec". */
  readonly providerType: string;
  readonly streams: PodStreams;
  /** The pods that are bound to the node now, with their latest status. */
  pods(): Pod[];
  pod(namespace: string, name: string): Pod | undefined;
  /** Whether the backend says that something of the pod runs. The pod's status cannot tell: others may write it. */
  isRunning(pod: Pod): boolean;
}
