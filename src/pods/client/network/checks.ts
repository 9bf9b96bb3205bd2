/** What `farlet doctor` and `farlet dev` try of the pod network. */

import { Changes } from "../../../async/changes.ts";
import { messageOf } from "../../../data/errors.ts";
import { asLabelValue } from "../../../kube/api/names.ts";
import { entryLabel, nodeCondition } from "../../../kube/api/nodes.ts";
import * as resources from "../../../kube/api/resources.ts";
import { isServed } from "../../../kube/client/custom-resources.ts";
import type { Check, CheckContext, Finding } from "../../../sdk/provider.ts";
import { podGateways } from "../../protocol/gateway.ts";
import { hostNetworkAdvice, routerAddress } from "../../protocol/network.ts";
import { dismissAgent } from "../../supervisor/network/agent.ts";
import { NetworkNamespace } from "../../supervisor/network/namespace.ts";
import { Router } from "../../supervisor/network/router.ts";
import { reachableCondition, withoutGateway } from "./conditions.ts";
import { findPrograms, prepare } from "./groundwork.ts";
import type { NetworkOptions } from "./options.ts";
import { readNetwork } from "./stored.ts";

/** Makes a router with its rules and uplink, and gives a pod's namespace its link. Throws with what this host lacks. */
export async function tryPodNetwork(folder: string, signal?: AbortSignal): Promise<void> {
  const changes = new Changes();
  const open: NetworkNamespace[] = [];
  const router = await Router.create({ folder, launchFolder: folder, changes }).finally(dismissAgent);
  const { helper } = router.uplink;
  try {
    const programs = findPrograms();
    const pod = await NetworkNamespace.create(folder);
    open.push(pod);
    await router.attach(pod, "192.0.2.1");
    await router.setRules(programs.nft, { dnat: [`ip daddr 192.0.2.2 dnat to ${routerAddress}`] });
    router.uplink.run(programs.slirp4netns, false);
    await changes.until(() => helper.pid ?? helper.trouble, Infinity, signal);
    signal?.throwIfAborted();
    if (helper.trouble) throw new Error(helper.trouble);
  } finally {
    await helper.stop();
    for (const namespace of [router.namespace, ...open]) namespace.close();
    dismissAgent();
  }
}

export function networkChecks(context: CheckContext<NetworkOptions>, { elsewhere = false } = {}): Check[] {
  const { options, client, node, stateDir, scratchDir } = context;
  if (options.network === "host") {
    const warning = "pods share their host's network: they reach no ClusterIP, and other accounts reach their ports";
    return [{ subject: "network host", run: () => ({ warning }) }];
  }
  const advise = (error: unknown): never => {
    throw new Error(`${messageOf(error)}. ${hostNetworkAdvice}`, { cause: error });
  };
  async function host(signal: AbortSignal): Promise<Finding> {
    await tryPodNetwork(scratchDir, signal).catch(advise);
    return `this host lets the account give pods their own addresses${elsewhere ? ". A compute host shows it with its first pod" : ""}`;
  }
  async function addresses(signal: AbortSignal): Promise<Finding> {
    if (!client) return { skipped: "the API server did not answer" };
    const last = readNetwork(stateDir).range;
    const { range } = await prepare({ client, node, options, signal }, last, elsewhere).catch(advise);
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
