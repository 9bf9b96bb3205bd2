import type { KubeClient } from "../../kube/client.ts";
import { readClusterId } from "../../kube/cluster-id.ts";
import { ignoreForbidden, isForbidden } from "../../kube/errors.ts";
import { silentLogger } from "../../kube/log.ts";
import { namespaces, nodes, storageClasses, type Resource } from "../../kube/resources.ts";
import { missingRights, someOf } from "../../kube/rights.ts";
import type { KubeObject } from "../../kube/types.ts";
import type { Check, CheckContext, Finding } from "../../provider.ts";
import { provisionerOf } from "./copies/volume-objects.ts";
import { originOf } from "./keys.ts";
import { takesOurPods } from "./node/offer.ts";
import { resumedPeering, type Home } from "./node/resumed-peering.ts";
import { classesOf, premadeNamespaces, type ClusterOptions } from "./options.ts";
import { connectRemote } from "./remote/connect.ts";
import { remoteRights } from "./rights.ts";

/** The least rights do not show these kinds, and what cannot be seen is not called absent. */
async function absent(
  client: KubeClient,
  kind: Resource<KubeObject>,
  names: string[],
  signal: AbortSignal,
): Promise<string> {
  const isThere = (name: string): Promise<unknown> =>
    client.find(kind, { name }, { signal }).catch((error: unknown) => isForbidden(error) || Promise.reject(error));
  const found = await Promise.all(names.map(isThere));
  return names.filter((_, index) => !found[index]).join(", ");
}

async function examineHome(home: Home): Promise<Finding> {
  const { client, clusterId, node, options, signal } = home;
  await resumedPeering(home);
  for (const name of classesOf(options, node).keys()) {
    const stored = await client.find(storageClasses, { name }, { signal });
    if (stored && stored.provisioner !== provisionerOf(originOf(clusterId, node)))
      throw new Error(`the StorageClass ${name} belongs to ${stored.provisioner}: name another in storageClasses`);
  }
  return "its remoteNamespaces and storageClasses fit what is there";
}

export function clusterChecks(context: CheckContext<ClusterOptions>): Check[] {
  const { options, node, baseDir, clusterId } = context;

  async function requireNamed(client: KubeClient, signal: AbortSignal): Promise<void> {
    const { origin } = client.server;
    const spaces = await absent(client, namespaces, premadeNamespaces(options) ?? [], signal);
    if (spaces) throw new Error(`${origin} has no namespace ${spaces}: make it there, or change remoteNamespaces`);
    const remoteClasses = Object.values(options.storageClasses ?? {}).filter(Boolean);
    const classes = await absent(client, storageClasses, remoteClasses, signal);
    if (classes) throw new Error(`${origin} has no StorageClass ${classes}: change storageClasses`);
  }

  async function examine(client: KubeClient, signal: AbortSignal): Promise<Finding> {
    const { origin } = client.server;
    if (clusterId && (await readClusterId(client, { signal }).catch(ignoreForbidden)) === clusterId)
      return { warning: `${origin} is the home cluster itself: see kubeconfig and context` };
    const missing = await missingRights(client, remoteRights(options), signal);
    if (missing.length > 0)
      throw new Error(
        `${origin} does not let farlet ${someOf(missing)}: ${premadeNamespaces(options) ? "make sure that the remoteNamespaces exist, and " : ""}apply "farlet manifests -c FILE --remote" there`,
      );
    await requireNamed(client, signal);
    const found = `${origin} answers, and grants all that is needed`;
    if (options.offer.manual) return found;
    const { items } = await client.list(nodes, { signal });
    return items.some((one) => takesOurPods(one, options))
      ? found
      : {
          warning: `${found}, but none of its ${items.length} nodes takes our pods: see remoteNodeSelector and remoteTolerations`,
        };
  }

  async function run(signal: AbortSignal): Promise<Finding> {
    const client = await connectRemote(options, baseDir, silentLogger);
    return examine(client, signal).finally(() => client.close());
  }

  async function runAtHome(signal: AbortSignal): Promise<Finding> {
    const { client } = context;
    const home = client && clusterId && { client, clusterId, node, options, signal };
    const found = home && (await examineHome(home).catch(ignoreForbidden));
    return found || { skipped: "it needs the API server, and the rights" };
  }
  return [
    { subject: "remote cluster", run },
    { subject: "home cluster", run: runAtHome },
  ];
}
