import type { KubeClient } from "../../kube/client.ts";
import { readClusterId } from "../../kube/cluster-id.ts";
import { isForbidden } from "../../kube/errors.ts";
import { silentLogger } from "../../kube/log.ts";
import { namespaces, nodes, storageClasses, type Resource } from "../../kube/resources.ts";
import { missingRights, someOf } from "../../kube/rights.ts";
import type { KubeObject } from "../../kube/types.ts";
import type { Check, CheckContext, Finding } from "../../provider.ts";
import { takesOurPods } from "./node/offer.ts";
import { premadeNamespaces, type ClusterOptions } from "./options.ts";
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

export function clusterChecks({ options, baseDir, clusterId }: CheckContext<ClusterOptions>): Check[] {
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
    const missing = await missingRights(client, remoteRights(options), signal);
    if (missing.length > 0)
      throw new Error(
        `${origin} does not let farlet ${someOf(missing)}: ${premadeNamespaces(options) ? "make sure that the remoteNamespaces exist, and " : ""}apply "farlet manifests -c FILE --remote" there`,
      );
    await requireNamed(client, signal);
    if ((await readClusterId(client, { signal })) === clusterId)
      return { warning: `${origin} is the home cluster itself: see kubeconfig and context` };
    const found = `${origin} answers, and grants all that is needed`;
    if (options.offer.manual) return found;
    const { items } = await client.list(nodes, { signal });
    return items.some((node) => takesOurPods(node, options))
      ? found
      : {
          warning: `${found}, but none of its ${items.length} nodes takes our pods: see remoteNodeSelector and remoteTolerations`,
        };
  }

  async function run(signal: AbortSignal): Promise<Finding> {
    const client = await connectRemote(options, baseDir, silentLogger);
    return examine(client, signal).finally(() => client.close());
  }
  return [{ subject: "remote cluster", run }];
}
