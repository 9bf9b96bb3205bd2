import { requireDescriptors } from "../../app/room-for-nodes.ts";
import { whyStateIsAway } from "../../app/state-place.ts";
import type { Config, ProviderConfig } from "../../config/config.ts";
import { messageOf } from "../../data/errors.ts";
import { isPortFree, requireFreePort } from "../../host/free-port.ts";
import { requireWritable } from "../../host/writable-folder.ts";
import { ignoreForbidden } from "../../kube/api/errors.ts";
import { readIdentity, requireSameCluster } from "../../kubelet/state/state-folder.ts";
import { simulated } from "../../providers/simulated/provider.ts";
import type { Check, Finding } from "../../sdk/provider.ts";
import { withSite } from "../../site/site-process.ts";
import { whyStorageIsAway } from "../../storage/find-folders.ts";
import { type StoragePlace, storagePlaces, subjectOf } from "../../storage/place.ts";
import type { ClusterChecks } from "./cluster-checks.ts";

const needsAddress = { skipped: "this host's address is found by way of the API server" };

/** Other providers know their nodes only once they run. */
function leastNodes({ provider, options }: ProviderConfig): number {
  return provider === simulated ? ((options as { count?: number }).count ?? 1) : 1;
}

/** The folders and ports that farlet itself needs here. */
export function hostChecks(
  config: Config,
  cluster: Pick<ClusterChecks, "address" | "identity" | "client">,
  isRunning: boolean,
): Check[] {
  const { stateDir, kubelet, monitoring, admission } = config;
  const kubeletHost = (): string | undefined => kubelet.listenAddress ?? cluster.address;

  const nodes = config.providers.reduce((sum, entry) => sum + leastNodes(entry), 0);

  async function state(signal: AbortSignal): Promise<Finding> {
    const away = await whyStateIsAway(config, cluster.client, signal).catch(ignoreForbidden);
    if (away) throw new Error(away);
    const found = requireWritable(stateDir, "stateDir");
    const identity = readIdentity(stateDir);
    if (identity && cluster.identity)
      requireSameCluster(stateDir, identity, cluster.identity.id, cluster.identity.server);
    return isRunning ? `${found}; a farlet is running on it` : found;
  }

  async function ports(): Promise<Finding> {
    const [host, { first, last }] = [kubeletHost(), kubelet.ports];
    if (!host) return needsAddress;
    // Trying its ports could make it change one.
    if (isRunning) return `the running farlet serves its nodes on ${host}, from ${first}-${last}`;
    let free = 0;
    try {
      for (let port = first; port <= last; port++) free += Number(await isPortFree(host, port));
    } catch (error) {
      throw new Error(`${messageOf(error)}: see kubelet.listenAddress and kubelet.ports`, { cause: error });
    }
    const found = `${free} of ${first}-${last} on ${host} are free, and each node takes one`;
    if (free < nodes) throw new Error(`${found}: widen kubelet.ports to at least ${nodes}`);
    return found;
  }

  function volumes({ ssh, ...place }: StoragePlace, signal: AbortSignal): Promise<Finding> {
    const { client, identity } = cluster;
    return withSite(
      place.path,
      signal,
      async (site) => {
        const where = client && identity && { ...place, site, clusterId: identity.id, client, signal };
        const away = where && (await whyStorageIsAway(where).catch(ignoreForbidden));
        if (away) throw new Error(away);
        return site.requireWritable(place.path, "storage.path");
      },
      ssh,
    );
  }

  function webhooks(port: number): Promise<Finding> | Finding {
    const host = admission?.listenAddress ?? admission?.address ?? kubeletHost();
    return host ? requireFreePort({ host, port }, "admission.port", isRunning) : needsAddress;
  }

  return [
    { subject: "state folder", run: state },
    { subject: "kubelet ports", run: ports },
    { subject: "open files", run: () => requireDescriptors(nodes) },
    ...storagePlaces(config).map((place) => ({
      subject: subjectOf(place, "storage"),
      run: (signal: AbortSignal) => volumes(place, signal),
    })),
    admission && {
      subject: "webhook port",
      run: () => (admission.port ? webhooks(admission.port) : "any free one is taken"),
    },
    monitoring && {
      subject: "monitoring port",
      run: () => requireFreePort(monitoring.listen, "monitoring.listen", isRunning),
    },
  ].filter((check) => check !== undefined);
}
