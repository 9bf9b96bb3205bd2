import * as resources from "../../kube/api/resources.ts";
import type { Lease } from "../../kube/api/types.ts";
import { nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import { memberLabel } from "../../kubelet/replicas/members.ts";
import { entryJob, leaseOfJob } from "../../kubelet/replicas/replica.ts";
import type { Cluster } from "./clusters.ts";

/** The Leases of the farlets that have the entry, whether they serve it or stand by. */
export async function leasesOfEntry({ client }: Cluster, node: string, signal: AbortSignal): Promise<Lease[]> {
  const [{ items }, leader] = await Promise.all([
    client.list(resources.leases, { namespace: nodeLeaseNamespace, labelSelector: `${memberLabel}=${node}`, signal }),
    client.find(resources.leases, leaseOfJob(entryJob(node)), { signal }),
  ]);
  return [...items, ...(leader ? [leader] : [])];
}

/** One that was killed counts until its Leases have run out. */
export async function isEntryHosted(home: Cluster, node: string, signal: AbortSignal): Promise<boolean> {
  return (await leasesOfEntry(home, node, signal)).some(
    ({ spec: { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = {} }) =>
      holderIdentity && Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now(),
  );
}
