/** What `farlet doctor` tries of the pod network. */

import { messageOf } from "../../../data/errors.ts";
import { asLabelValue } from "../../../kube/api/names.ts";
import { entryLabel, nodeCondition } from "../../../kube/api/nodes.ts";
import * as resources from "../../../kube/api/resources.ts";
import { isServed } from "../../../kube/client/custom-resources.ts";
import type { Check, CheckContext, Finding } from "../../../sdk/provider.ts";
import { SiteError } from "../../../site/site.ts";
import { podGateways } from "../../protocol/gateway.ts";
import { hostNetworkAdvice } from "../../protocol/network.ts";
import { type AtSite, inScratch } from "../checks.ts";
import { reachableCondition, withoutGateway } from "./conditions.ts";
import { prepare } from "./groundwork.ts";
import type { NetworkOptions } from "./options.ts";
import { readNetwork } from "./stored.ts";

export function networkChecks(
  context: CheckContext<NetworkOptions>,
  atSite: AtSite,
  { elsewhere = false } = {},
): Check[] {
  const { options, client, node, stateDir, scratchDir } = context;
  if (options.network === "host") {
    const warning = "pods share their host's network: they reach no ClusterIP, and other accounts reach their ports";
    return [{ subject: "network host", run: () => ({ warning }) }];
  }
  const advise = (error: unknown): never => {
    if (error instanceof SiteError) throw error;
    throw new Error(`${messageOf(error)}. ${hostNetworkAdvice}`, { cause: error });
  };
  async function host(signal: AbortSignal): Promise<Finding> {
    await atSite(signal, (site) => inScratch(site, scratchDir, (folder) => site.tryPodNetwork(folder, signal))).catch(
      advise,
    );
    return `this host lets the account give pods their own addresses${elsewhere ? ". A compute host shows it with its first pod" : ""}`;
  }
  async function addresses(signal: AbortSignal): Promise<Finding> {
    if (!client) return { skipped: "the API server did not answer" };
    const last = readNetwork(stateDir).range;
    const { range } = await atSite(signal, (site) =>
      prepare({ client, node, options, signal }, site, last, elsewhere),
    ).catch(advise);
    if (options.podCIDR) return `${range} is free`;
    return `they come from the node's podCIDR if it has one, and then from ${range === last ? range : "a free private range"}`;
  }
  async function gateway(signal: AbortSignal): Promise<Finding> {
    if (!client) return { skipped: "the API server did not answer" };
    if (!(await isServed(client, podGateways, signal))) return { warning: withoutGateway };
    const { items } = await client.list(resources.nodes, {
      labelSelector: `${entryLabel}=${asLabelValue(node)}`,
      signal,
    });
    const { status, message } = items.map((one) => nodeCondition(one, reachableCondition)).find(Boolean) ?? {};
    if (!context.isRunning || !message)
      return { skipped: "the cluster has a gateway, which connects once farlet runs" };
    return status === "True" ? message : { warning: message };
  }
  return [
    { subject: "pod network", run: host },
    { subject: "pod addresses", run: addresses },
    { subject: "gateway", run: gateway },
  ];
}
