import { nodeCondition } from "../kube/api/nodes.ts";
import * as resources from "../kube/api/resources.ts";
import type { Node } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { nodeLeaseNamespace } from "../kube/runtime/lease.ts";
import type { Verdict } from "./wait.ts";

/** The nodes whose Lease was renewed since a time. The folder may also keep nodes of an earlier configuration. */
export async function liveNodes(client: KubeClient, since: number, signal: AbortSignal): Promise<Node[]> {
  const leases = await client.list(resources.leases, { namespace: nodeLeaseNamespace, signal });
  const renewed = leases.items.filter(({ spec }) => Date.parse(spec?.renewTime ?? "") >= since);
  const names = new Set(renewed.map(({ metadata }) => metadata?.name));
  const { items } = await client.list(resources.nodes, { signal });
  return items.filter(({ metadata }) => names.has(metadata?.name));
}

/** Done, with a sentence for the user, once all are Ready, and `awaited` is among them. */
export function judgeNodes(nodes: Node[], awaited?: string): Verdict<string> {
  if (awaited && !nodes.some(({ metadata }) => metadata?.name === awaited)) {
    return { waiting: `node ${awaited} is not registered` };
  }
  for (const { metadata, spec, status } of nodes) {
    const ready = nodeCondition({ status }, "Ready");
    // A new Node is tainted until the controller manager has seen it Ready, and the scheduler would say so.
    const tainted = spec?.taints?.some(({ key }) => key === "node.kubernetes.io/not-ready");
    if (ready?.status === "True" && !tainted) continue;
    return {
      waiting: [`node ${metadata?.name} is not Ready`, ready?.reason, ready?.message].filter(Boolean).join(": "),
    };
  }
  const names = nodes.map(({ metadata }) => metadata?.name);
  if (names.length === 0) return { done: "The providers have announced no node yet." };
  if (names.length === 1) return { done: `Node ${names[0]} is Ready.` };
  return {
    done: `${names.length} nodes are Ready: ${names.slice(0, 5).join(", ")}${names.length > 5 ? ", ..." : "."}`,
  };
}
