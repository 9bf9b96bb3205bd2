import { ignoreForbidden, isServed, type KubeClient, podCIDRsOf, resources } from "../../../exports/kube.ts";
import type { Finding } from "../../../exports/sdk.ts";
import { addressPlan, isTunnelled, rangesAtHome } from "./address-plan.ts";
import { recordedPeering } from "./describe.ts";
import { tunnelEndpoints } from "./kinds.ts";
import type { Home } from "./resumed-peering.ts";

/** For doctor: whether the node would show its pods' addresses. */
export async function examineNetwork({ client, node, options, signal }: Home, remote: KubeClient): Promise<Finding> {
  if (options.network === "none") return "are withheld, as network is none";
  const [{ items: homeNodes }, remoteNodes, tunnels] = await Promise.all([
    client.list(resources.nodes, { signal }),
    remote.list(resources.nodes, { signal }).catch(ignoreForbidden),
    isServed(client, tunnelEndpoints, signal).then((is) => (is ? client.list(tunnelEndpoints, { signal }) : undefined)),
  ]);
  const tunnel = tunnels?.items.find(({ metadata }) => metadata?.name === node);
  const { remoteId, hadTunnel } = recordedPeering(homeNodes.find(({ metadata }) => metadata?.name === node));
  const network = options.network ?? (tunnel || hadTunnel ? "tunnel" : undefined);
  if (isTunnelled(network) && !tunnel) return { warning: `are withheld until there is a TunnelEndpoint ${node}` };
  const [homeRanges, remoteRanges] = [
    rangesAtHome(homeNodes, { node, remoteId }),
    remoteNodes?.items.flatMap(podCIDRsOf) ?? [],
  ];
  const { problem } = addressPlan({ network, tunnel: { ...tunnel?.spec }, homeRanges, remoteRanges });
  if (problem && network) throw new Error(problem.message);
  if (problem) return { warning: problem.message };
  const { state = "Connecting", message = "" } = tunnel?.status ?? {};
  if (network === "gateway" && state === "Error") throw new Error(`are withheld, as the tunnel is down. ${message}`);
  if (network === "gateway" && message) return { warning: `the tunnel's state is ${state}. ${message}` };
  return homeRanges.length > 0 && remoteRanges.length > 0
    ? "are shown, and each means one pod in both clusters"
    : "are shown; the nodes of one side name no pod range, so doctor cannot compare them";
}
