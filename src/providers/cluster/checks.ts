import {
  ignoreForbidden,
  type KubeClient,
  type KubeObject,
  missingRights,
  readClusterId,
  type Resource,
  resources,
  type Right,
  someOf,
} from "../../exports/kube.ts";
import { type Check, type CheckContext, type Finding, type ProbeContext, silentLogger } from "../../exports/sdk.ts";
import { provisionerOf } from "./copies/volume-objects.ts";
import { originOf } from "./keys.ts";
import { recordedPeering } from "./node/describe.ts";
import { endRecordOf, howToResume } from "./node/ended-peering.ts";
import { examineNetwork } from "./node/network-check.ts";
import { takesOurPods } from "./node/offer.ts";
import { resumedPeering, type Home } from "./node/resumed-peering.ts";
import { classesOf, premadeNamespaces, type ClusterOptions } from "./options.ts";
import { peeringRemoteRights } from "./peering/rights.ts";
import { connectRemote } from "./remote/connect.ts";
import { anotherCluster, isHome } from "./remote/remote.ts";
import { remoteRights } from "./rights.ts";

/** Gives what it could not look for: the least rights do not show these kinds. */
async function requireNamed(client: KubeClient, options: ClusterOptions, signal: AbortSignal): Promise<string[]> {
  const wanted: [Resource<KubeObject>, readonly string[], string][] = [
    [resources.namespaces, premadeNamespaces(options) ?? [], "make it there, or change remoteNamespaces"],
    [resources.storageClasses, Object.values(options.storageClasses ?? {}).filter(Boolean), "change storageClasses"],
  ];
  const unseen: string[] = [];
  for (const [kind, names, advice] of wanted) {
    for (const name of names) {
      const isThere = await client.find(kind, { name }, { signal }).then(Boolean, ignoreForbidden);
      if (isThere === false) throw new Error(`${client.server.origin} has no ${kind.kind} ${name}: ${advice}`);
      // Rights in a namespace are proof that it exists, unless they are granted everywhere.
      if (!isThere && kind !== resources.namespaces) unseen.push(`the ${kind.kind} ${name}`);
    }
  }
  return unseen;
}

async function examineHome(home: Home): Promise<Finding> {
  const { client, clusterId, node, options, signal } = home;
  await resumedPeering(home);
  if (await client.find(resources.leases, endRecordOf(node), { signal })) return { warning: howToResume(node) };
  const [classes, ours] = [classesOf(options, node), provisionerOf(originOf(clusterId, node))];
  const listed = await client.list(resources.storageClasses, { signal }).catch(ignoreForbidden);
  if (!listed) return "its remoteNamespaces fit its pods; this user may not list StorageClasses";
  const stored = listed.items.map(({ metadata, provisioner }) => ({ name: metadata?.name ?? "", provisioner }));
  const taken = stored.find(({ name, provisioner }) => classes.has(name) && provisioner !== ours);
  if (taken)
    throw new Error(`the StorageClass ${taken.name} belongs to ${taken.provisioner}: name another in storageClasses`);
  const left = stored.find(({ name, provisioner }) => !classes.has(name) && provisioner === ours);
  if (!left) return "its remoteNamespaces and storageClasses fit what is there";
  return {
    warning: `the StorageClass ${left.name} is this node's, and not in storageClasses: its volumes are still served and new claims get none, so delete it`,
  };
}

/** Gives the remote's identity, if we may read it. */
async function requireSameRemote(
  client: KubeClient,
  home: Pick<CheckContext, "client" | "node">,
  signal: AbortSignal,
): Promise<string | undefined> {
  const id = await readClusterId(client, { signal }).catch(ignoreForbidden);
  // If home does not answer, other checks say so.
  const { remoteId } = recordedPeering(
    await home.client?.find(resources.nodes, { name: home.node }, { signal }).catch(() => undefined),
  );
  if (id && remoteId && id !== remoteId) throw anotherCluster(client);
  return id;
}

async function requireRights(
  client: KubeClient,
  rights: Right[],
  options: ClusterOptions,
  signal: AbortSignal,
): Promise<void> {
  const missing = await missingRights(client, rights, signal);
  const remedy = options.peered ? 'run "farlet peer" again' : 'apply "farlet manifests -c FILE --remote" there';
  if (missing.length > 0)
    throw new Error(
      `${client.server.origin} does not let farlet ${someOf(missing)}: ${premadeNamespaces(options) ? "make sure that the remoteNamespaces exist, and " : ""}${remedy}`,
    );
}

/** Of the rights, it asks only for a few without which no pod runs: it is repeated, and each costs a request. */
export async function probeRemote(context: ProbeContext<ClusterOptions>): Promise<void> {
  const { options, signal } = context;
  const essential = remoteRights(options)
    .filter(({ group, resource }) => group === "" && ["pods", "secrets", "namespaces"].includes(resource))
    .map((one) => ({ ...one, verbs: one.verbs.filter((verb) => verb === "list" || verb === "create") }));
  const client = await connectRemote(context, silentLogger);
  try {
    await requireSameRemote(client, context, signal);
    await requireRights(client, essential, options, signal);
  } finally {
    client.close();
  }
}

export function clusterChecks(context: CheckContext<ClusterOptions>): Check[] {
  const { options, node, clusterId } = context;

  async function examine(client: KubeClient, signal: AbortSignal): Promise<Finding> {
    const { origin } = client.server;
    const id = await requireSameRemote(client, context, signal);
    if (id && id === clusterId) return { warning: `${origin} ${isHome}` };
    const ofPeering = options.peered && clusterId ? peeringRemoteRights(options, originOf(clusterId, node)) : [];
    await requireRights(client, [...remoteRights(options), ...ofPeering], options, signal);
    const unseen = await requireNamed(client, options, signal);
    const caveat = unseen.length > 0 ? ` (these rights cannot look for ${unseen.join(", ")})` : "";
    const found = `${origin} answers, and grants all that is needed${caveat}`;
    if (options.offer.manual) return found;
    const { items } = await client.list(resources.nodes, { signal });
    return items.some((one) => takesOurPods(one, options))
      ? found
      : {
          warning: `${found}, but none of its ${items.length} nodes takes our pods: see remoteNodeSelector and remoteTolerations`,
        };
  }

  async function withRemote(look: (remote: KubeClient) => Promise<Finding>): Promise<Finding> {
    const client = await connectRemote(context, silentLogger);
    return look(client).finally(() => client.close());
  }

  async function atHome(signal: AbortSignal, look: (home: Home) => Promise<Finding>): Promise<Finding> {
    const { client } = context;
    const home = client && clusterId && { client, clusterId, node, options, signal };
    const found = home && (await look(home).catch(ignoreForbidden));
    return found || { skipped: "it needs the API server, and the rights" };
  }
  return [
    { subject: "remote cluster", run: (signal) => withRemote((client) => examine(client, signal)) },
    { subject: "home cluster", run: (signal) => atHome(signal, examineHome) },
    {
      subject: "pods' addresses",
      run: (signal) => atHome(signal, (home) => withRemote((client) => examineNetwork(home, client))),
    },
  ];
}
