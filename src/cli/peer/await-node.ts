import { nodeCondition } from "../../kube/api/nodes.ts";
import * as resources from "../../kube/api/resources.ts";
import { tunnelName } from "../../pods/protocol/peering.ts";
import { tunnelEndpoints } from "../../providers/cluster/node/kinds.ts";
import { peeringPrefix } from "../../providers/cluster/peering/record.ts";
import { type Cluster, type Patience, say } from "./clusters.ts";
import { servedNode } from "./entry-hosts.ts";
import { daemonSets } from "./objects.ts";
import type { PeeringPlan } from "./peering-plan.ts";

/** One node whose gateway does not come up fails no peering. */
const stragglersMs = 30_000;

async function whyNotReady(home: Cluster, name: string, signal: AbortSignal): Promise<string | undefined> {
  const node = await servedNode(home, name, signal);
  const ready = node && nodeCondition(node, "Ready");
  if (!ready)
    return `farlet does not serve the node, and its log says why. If it has the rights of "farlet manifests", apply those again`;
  if (ready.status !== "True") return ready.message ?? ready.reason ?? "it is not Ready";
  const taint = node.spec?.taints?.find(({ key }) =>
    /^node\.kubernetes\.io\/(not-ready|unreachable|network-unavailable)$/.test(key),
  );
  return taint && `it still has the taint ${taint.key}`;
}

async function whyGatewaysLag(
  plan: PeeringPlan,
  [home, remote]: [Cluster, Cluster],
  signal: AbortSignal,
): Promise<string | undefined> {
  for (const [{ client, where }, suffix] of [
    [home, plan.node],
    [remote, plan.origin],
  ] as const) {
    const { metadata, status } = await client.get(
      daemonSets,
      { namespace: `${peeringPrefix}${suffix}`, name: tunnelName },
      { signal },
    );
    if (
      status?.observedGeneration !== metadata?.generation ||
      status?.updatedNumberScheduled !== status?.desiredNumberScheduled
    )
      return `Some gateways ${where} are still to be updated.`;
  }
  const { status } = (await home.client.find(tunnelEndpoints, { name: plan.node }, { signal })) ?? {};
  return status?.message ?? (status ? undefined : "farlet has not planned the tunnel.");
}

export async function awaitNode(plan: PeeringPlan, clusters: [Cluster, Cluster], patience: Patience): Promise<void> {
  const [{ node }, [home], { signal }] = [plan, clusters, patience];
  const gateways: { dueAt?: number; lag?: string } = {};
  await patience.until(`the node ${node}`, async () => {
    const obstacle = await whyNotReady(home, node, signal);
    if (obstacle ?? !plan.record.gateways) return obstacle;
    gateways.lag = await whyGatewaysLag(plan, clusters, signal);
    return performance.now() < (gateways.dueAt ??= performance.now() + stragglersMs) ? gateways.lag : undefined;
  });
  if (gateways.lag) say(`Warning: ${gateways.lag} See: kubectl get tunnelendpoint ${node} -o yaml`);
  const { spec } = await home.client.get(resources.nodes, { name: node }, { signal });
  if (spec?.unschedulable) say(`Warning: it is cordoned. Let it take pods with: kubectl uncordon ${node}`);
  say(`The node ${node} is Ready.`);
}
