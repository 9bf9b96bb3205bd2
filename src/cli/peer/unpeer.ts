import { createInterface } from "node:readline/promises";
import { namespaceLabel } from "../../admission/destination.ts";
import { type Config, isPeered } from "../../config/config.ts";
import { replaceConfigFile, requireReplaceable } from "../../config/edit-entries.ts";
import { ignoreNotFound } from "../../kube/api/errors.ts";
import { isDnsLabel } from "../../kube/api/names.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import { controllerOf } from "../../kube/api/owners.ts";
import * as resources from "../../kube/api/resources.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { originOf } from "../../providers/cluster/keys.ts";
import { recordedPeering } from "../../providers/cluster/node/describe.ts";
import { findRecord } from "../../providers/cluster/peering/record.ts";
import { configOf } from "../config-options.ts";
import { deleteClaim, describeClaim, type PeeredClaim, peeredClaims } from "./claims.ts";
import { type Cluster, Patience, reachHome, reachRemote, say } from "./clusters.ts";
import { drain, mustBeEvicted, podsOn } from "./drain.ts";
import { isEntryHosted } from "./entry-hosts.ts";
import type { UnpeerOptions } from "./grammar.ts";
import { deleteObjects, madeObjects, nameOf } from "./objects.ts";
import { editedConfig } from "./peering-plan.ts";
import { RemoteSweep, removeAddresses, removeNode } from "./sweep.ts";

interface Peering {
  node: string;
  origin: string;
  home: Cluster;
  /** Undefined if it is gone for good. */
  remote: Cluster | undefined;
  hasEntry: boolean;
}

/** An earlier run may have removed the entry, or kept claims, so what is left at home counts too. */
async function findPeering(
  node: string,
  config: Config,
  options: UnpeerOptions,
  signal: AbortSignal,
): Promise<Peering> {
  const entry = config.providers.find((one) => one.node === node);
  if (entry && !isPeered(entry))
    throw new Error(
      `peer did not write the entry ${node}${entry.provider.type === "cluster" ? `: to end its peering, run "kubectl delete advertisement ${node}"` : ""}`,
    );
  const home = await reachHome(config, signal);
  const origin = originOf(home.id, node);
  const present = isDnsLabel(node) ? await home.client.find(resources.nodes, { name: node }, { signal }) : undefined;
  const left = [...(await madeObjects(home, origin, signal)), ...(await peeredClaims(home, undefined, origin, signal))];
  if (!entry && left.length === 0) {
    const known = config.providers.filter(isPeered).map((one) => one.node);
    throw new Error(`there is no peering ${node}; ${options.config} has ${known.join(", ") || "none"}`);
  }
  if (!present && left.length === 0)
    throw new Error(
      `${home.client.server.origin} has nothing of the peering ${node}: see --kubeconfig and --context. If that is home, take the entry out yourself`,
    );
  if (present && present.metadata?.labels?.[providerLabel] !== "cluster")
    throw new Error(`the node ${node} is no peering's`);
  if (!entry && (await isEntryHosted(home, node, signal)))
    throw new Error(
      `a farlet still runs ${node}, with another file than ${options.config}: name that file, or give that farlet this one`,
    );
  const record = await findRecord(home.client, node, signal);
  const context = options.remoteContext ?? record?.remote.context ?? node;
  const remote = options.remoteIsGone ? undefined : await reachRemote(config, options, context, signal);
  if (remote && remote.id !== (record?.remote.id ?? recordedPeering(present).remoteId ?? remote.id))
    throw new Error(
      `the context ${context} is not the cluster that ${node} was peered with: see --remote-context and --remote-is-gone`,
    );
  return { node, origin, home, remote, hasEntry: entry !== undefined };
}

async function sendingNamespaces({ home, node }: Peering, signal: AbortSignal): Promise<string[]> {
  const { items } = await home.client.list(resources.namespaces, {
    labelSelector: `${namespaceLabel}=${node}`,
    signal,
  });
  return items.map(({ metadata }) => metadata?.name ?? "");
}

function sayList(heading: string, lines: readonly string[]): void {
  if (lines.length > 0) say(heading, ...lines.map((line) => `  ${line}`));
}

async function tell(
  peering: Peering,
  kept: PeeredClaim[],
  lost: PeeredClaim[],
  options: UnpeerOptions,
  signal: AbortSignal,
): Promise<void> {
  const { node, origin, home, remote } = peering;
  const pods = (await podsOn(home, node, signal)).filter(mustBeEvicted);
  say(`The node ${node} is drained and removed. Pods on it: ${pods.length}.`);
  sayList(
    "These pods have no controller, so nothing makes them again:",
    pods.filter((pod) => !controllerOf(pod)).map(nameOf),
  );
  sayList(
    `These namespaces lose the label ${namespaceLabel}, so their new pods run at home:`,
    await sendingNamespaces(peering, signal),
  );
  sayList("These are LOST, with their data:", lost.map(describeClaim));
  sayList("These are LEFT, and no pod can use them until you peer again:", kept.map(describeClaim));
  if (kept.length > 0) say('To bring one home, first run "farlet move-claim". To delete them, add --delete-claims.');
  if (kept.length + lost.length === 0) say("No claim has its data in the remote.");
  if (remote)
    sayList(
      "In the remote, these go with the copies of all pods and objects:",
      (await madeObjects(remote, origin, signal)).map(nameOf),
    );
  else say("The remote is not touched. If it still exists, its pods go on running and its account stays.");
  sayList("At home, these go:", (await madeObjects(home, origin, signal)).map(nameOf));
  if (peering.hasEntry) say(`The entry ${node} is taken out of ${options.config}.`);
}

async function confirm(signal: AbortSignal): Promise<void> {
  if (!process.stdin.isTTY) throw new Error("nothing was changed: add --yes to go on");
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const answer = await terminal.question("Go on? [y/N] ", { signal }).finally(() => terminal.close());
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error("nothing was changed");
}

async function removeMade(cluster: Cluster, origin: string, patience: Patience): Promise<void> {
  await patience.until(`the peering's objects ${cluster.where} to go`, async () => {
    const left: KubeObject[] = await madeObjects(cluster, origin, patience.signal);
    await deleteObjects(cluster, left, patience.signal);
    return left[0] && nameOf(left[0]);
  });
}

/** Each step can be done again, and home's namespace, by which a later run finds the peering, goes last. */
export async function runUnpeer(node: string, options: UnpeerOptions, signal: AbortSignal): Promise<void> {
  const peering = await findPeering(node, await configOf(options, signal), options, signal);
  const { origin, home, remote } = peering;
  const claims = await peeredClaims(home, remote, origin, signal);
  const lost = claims.filter(({ isDoomed }) => isDoomed || options.deleteClaims);
  await tell(
    peering,
    claims.filter((one) => !lost.includes(one)),
    lost,
    options,
    signal,
  );
  if (options.dryRun) return say("Nothing was changed.");
  if (peering.hasEntry) {
    requireReplaceable(options.config);
    await editedConfig(options.config, node, undefined);
  }
  if (!options.yes) await confirm(signal);

  const patience = new Patience(options.timeout, signal);
  const unlabel = { metadata: { labels: { [namespaceLabel]: null } } };
  for (const name of await sendingNamespaces(peering, signal))
    await home.client.patch(resources.namespaces, { name }, unlabel, { type: "merge", signal }).catch(ignoreNotFound);
  await drain(home, node, options, patience);
  if (peering.hasEntry) replaceConfigFile(options.config, (await editedConfig(options.config, node, undefined)).text);
  const advice = `it still has the entry. If it runs in a pod, apply "farlet manifests -c ${options.config}" again`;
  await patience.until("farlet to let the node go", async () =>
    (await isEntryHosted(home, node, signal)) ? advice : undefined,
  );

  const sweep = remote && new RemoteSweep(remote, origin, patience);
  await sweep?.removeCopies();
  await removeAddresses(home, node, signal);
  await removeNode(home, node, origin, signal);
  // Only those that the user was told of.
  const keyOf = ({ volume, there }: PeeredClaim): string | undefined => (volume ?? there)?.metadata?.name;
  const told = new Set(lost.map(keyOf));
  await patience.until("the claims to go", async () => {
    const left = (await peeredClaims(home, remote, origin, signal)).filter((one) => told.has(keyOf(one)));
    for (const claim of left) await deleteClaim(claim, [home, remote], signal);
    return left[0] && describeClaim(left[0]);
  });
  await sweep?.removeNamespaces();
  if (remote) await removeMade(remote, origin, patience);
  await removeMade(home, origin, patience);
  say(`The peering ${node} has ended.`);
}
