import { replaceConfigFile, requireReplaceable } from "../../config/edit-entries.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { isFolderLocked } from "../../host/lock.ts";
import { ApiError, ignoreNotFound } from "../../kube/api/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { readClusterId } from "../../kube/client/cluster-id.ts";
import { requireKind } from "../../kube/client/custom-resources.ts";
import { endRecordOf } from "../../providers/cluster/node/ended-peering.ts";
import { advertisements, tunnelEndpoints } from "../../providers/cluster/node/kinds.ts";
import { takesOurPods } from "../../providers/cluster/node/offer.ts";
import { connectWith, issueToken } from "../../providers/cluster/peering/credential.ts";
import { peeringLabel, recordData, recordRef } from "../../providers/cluster/peering/record.ts";
import { silentLogger } from "../../telemetry/log.ts";
import { configOf } from "../config-options.ts";
import { awaitNode } from "./await-node.ts";
import { type Cluster, Patience, reachHome, reachRemote, say } from "./clusters.ts";
import { heldLeasesOfEntry, leasesOfEntry } from "./entry-hosts.ts";
import type { PeerOptions } from "./grammar.ts";
import { applyObjects, deleteObjects, madeObjects, nameOf, requireRoomFor } from "./objects.ts";
import { editedConfig, type PeeringPlan, planPeering } from "./peering-plan.ts";
import { survey } from "./survey.ts";

/** A farlet on another host, or of another user, has this long to show that it has read the file. */
const pickUpMs = 5000;

interface Change {
  cluster: Cluster;
  wanted: KubeObject[];
  present: KubeObject[];
  surplus: KubeObject[];
}

async function changeOf(cluster: Cluster, wanted: KubeObject[], origin: string, signal: AbortSignal): Promise<Change> {
  await requireRoomFor(cluster, wanted, signal);
  const present = await madeObjects(cluster, origin, signal);
  return { cluster, wanted, present, surplus: present.filter((one) => !wanted.map(nameOf).includes(nameOf(one))) };
}

function tell({ node, keys, record: { gateways }, whyNoNetwork }: PeeringPlan, changes: Change[], file: string): void {
  for (const { cluster, wanted, present, surplus } of changes) {
    const verb = (name: string): string => (present.map(nameOf).includes(name) ? "update" : "make");
    say(
      `${cluster.where === "at home" ? "At home" : "In the remote"}, ${cluster.client.server.origin}:`,
      ...wanted.map(nameOf).map((name) => `  ${verb(name)} ${name}`),
      ...surplus.map((one) => `  delete ${nameOf(one)}`),
    );
  }
  const { namespace, name } = recordRef(node);
  say(`  put the remote account's token into the Secret ${namespace}/${name}`);
  say("  define the kinds Advertisement and TunnelEndpoint, unless they are there");
  say(
    `In ${file}, the entry:`,
    ...Object.entries(keys).map(([key, value]) => `  ${key}: ${JSON.stringify(value).replaceAll('"', "")}`),
  );
  if (keys["suffixedNamespaces"])
    say(
      "The remote has namespaces of those names, so their pods run in others there, and must call their Services by short names.",
    );
  if (whyNoNetwork) say(`The pods of the two clusters get no network between them, since ${whyNoNetwork}.`);
  if (gateways)
    say(
      `The gateways run ${gateways.image} on every real node, listen on UDP port ${gateways.port}, and take addresses from ${gateways.aliasRange}.`,
      `Every pod at home (${gateways.home.podRanges.join(", ")}) and in the remote (${gateways.remote.podRanges.join(", ")}) can then call any other, as far as NetworkPolicies allow.`,
    );
}

/** farlet gets only a token that has been seen to work. */
async function storeCredential(
  plan: PeeringPlan,
  [home, remote]: [Cluster, Cluster],
  patience: Patience,
): Promise<void> {
  const [{ node, origin, record }, { signal }] = [plan, patience];
  const { token } = await issueToken(remote.client, origin, record.tokenSeconds, signal);
  const trial = await connectWith(record, () => Promise.resolve(token), silentLogger);
  // Each of its API servers learns of the account and its roles a moment later.
  await patience
    .until("the remote to accept the account's token", () =>
      readClusterId(trial, { signal }).then(
        () => undefined,
        (error: unknown) => (error instanceof ApiError ? messageOf(error) : Promise.reject(error as Error)),
      ),
    )
    .finally(() => trial.close());
  const metadata = { ...recordRef(node), labels: { [peeringLabel]: origin } };
  await home.client.createByName(
    resources.secrets,
    { metadata, data: recordData(record, token) },
    { signal, force: true },
  );
}

/** Each step can be done again, so a run that was cut short is mended by the next. */
export async function runPeer(options: PeerOptions, signal: AbortSignal): Promise<void> {
  const { config: file } = options;
  if (!options.dryRun) requireReplaceable(file);
  const config = await configOf(options, signal);
  const home = await survey(await reachHome(config, signal), signal);
  const remote = await survey(await reachRemote(config, options, options.remoteContext, signal), signal);
  const plan = await planPeering(config, [home, remote], options, signal);
  const { node } = plan;
  const changes = [
    await changeOf(remote, plan.objects.remote, plan.origin, signal),
    await changeOf(home, plan.objects.home, plan.origin, signal),
  ];
  tell(plan, changes, file);
  if (!remote.nodes.some((one) => takesOurPods(one, plan.options)))
    say(
      `Warning: none of the remote's ${remote.nodes.length} nodes takes our pods. Add remoteTolerations to the entry if they are tainted.`,
    );
  if (options.dryRun) return say("Nothing was changed.");

  const patience = new Patience(options.timeout, signal);
  // Home's first, so that `unpeer` finds whatever a run that is cut short has made.
  for (const { cluster, wanted, surplus } of changes.toReversed()) {
    await applyObjects(cluster, wanted, signal);
    await deleteObjects(cluster, surplus, signal);
  }
  await storeCredential(plan, [home, remote], patience);
  for (const kind of [advertisements, tunnelEndpoints]) await requireKind(home.client, kind, signal);
  await home.client.delete(resources.leases, endRecordOf(node), { signal }).catch(ignoreNotFound);
  const { text, isChanged } = await editedConfig(file, node, plan.keys);
  // A farlet that starts the entry anew shows itself on a new Lease.
  const former = isChanged ? (await leasesOfEntry(home, node, signal)).map(({ metadata }) => metadata?.uid) : [];
  if (isChanged) replaceConfigFile(file, text);
  if (plan.staleTunnel) await home.client.delete(tunnelEndpoints, { name: node }, { signal }).catch(ignoreNotFound);

  const isTakenUp = async (): Promise<boolean> =>
    (await heldLeasesOfEntry(home, node, signal)).some(({ metadata }) => !former.includes(metadata?.uid));
  const isRunning = ignoringErrors(() => isFolderLocked(config.stateDir));
  const dueAt = isRunning ? Infinity : performance.now() + pickUpMs;
  await patience.until("farlet", async () =>
    performance.now() > dueAt || (await isTakenUp()) ? undefined : `it has not taken up the entry in ${file}`,
  );
  if (isRunning || (await isTakenUp())) return awaitNode(plan, [home, remote], patience);
  say(
    `The peering is made, and no farlet runs ${file} here. The node appears with: farlet run -c ${file}`,
    `For a farlet in a pod, apply "farlet manifests -c ${file}" again.`,
  );
}
