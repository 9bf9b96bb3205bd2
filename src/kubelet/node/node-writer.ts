import type { ProviderConfig } from "../../config/config.ts";
import { sameJson, sameMap } from "../../kube/api/equality.ts";
import { nodeCondition } from "../../kube/api/nodes.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Node, NodeStatus } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { nodeObject, nodeToRestore } from "./node-object.ts";
import { nodeStatus, type NodeInputs } from "./node-status.ts";

export interface NodeWrite {
  client: KubeClient;
  inputs: NodeInputs;
  config: ProviderConfig;
  /** The Node that was deleted, if there is none now. */
  former?: Node;
  reportEveryMs: number;
  signal: AbortSignal;
}

/** How long until an unchanged status is due again. The last heartbeat is our own, so it is on our clock. */
export function untilReportDue(node: Node, reportEveryMs: number, nowMs: number): number {
  const last = Date.parse(nodeCondition(node, "Ready")?.lastHeartbeatTime ?? "");
  return Number.isNaN(last) || last > nowMs + 1000 ? 0 : Math.max(0, last + reportEveryMs - nowMs);
}

/** Creates the Node, or writes what differs from `stored` on the condition that it is current. Returns the result. */
export async function writeNode(stored: Node | undefined, write: NodeWrite): Promise<Node> {
  const { client, inputs, config, signal } = write;
  const base = stored ?? (write.former && nodeToRestore(write.former));
  const status = nodeStatus(base, inputs);
  if (!stored) return client.create(resources.nodes, { ...nodeObject(base, inputs, config), status }, { signal });

  let node = stored;
  // An API server whose feature gate is off drops these, so that their absence alone must cause no write.
  const storedStatus: NodeStatus = { declaredFeatures: status.declaredFeatures, ...node.status };
  // The status goes first: it needs the annotation to still say which conditions and resources were ours.
  if (
    !sameJson(storedStatus, status, "lastHeartbeatTime") ||
    untilReportDue(node, write.reportEveryMs, Date.now()) === 0
  ) {
    node = await client.update(
      resources.nodes,
      { ...node, status },
      { subresource: "status", priority: "heartbeat", signal },
    );
  }
  const wanted = nodeObject(node, inputs, config);
  const settled =
    sameMap(node.metadata?.labels, wanted.metadata?.labels) &&
    sameMap(node.metadata?.annotations, wanted.metadata?.annotations) &&
    sameJson(node.spec, wanted.spec);
  return settled ? node : client.update(resources.nodes, wanted, { signal });
}
