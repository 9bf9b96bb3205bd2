import * as resources from "../../kube/api/resources.ts";
import type { Lease, Node } from "../../kube/api/types.ts";
import { heldLeases } from "../../kube/runtime/held-leases.ts";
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

/** A farlet that was killed holds its Leases until they have run out. */
export async function heldLeasesOfEntry(home: Cluster, node: string, signal: AbortSignal): Promise<Lease[]> {
  return heldLeases(home.client, () => leasesOfEntry(home, node, signal), signal);
}

export async function isEntryHosted(home: Cluster, node: string, signal: AbortSignal): Promise<boolean> {
  return (await heldLeasesOfEntry(home, node, signal)).length > 0;
}

/** Undefined unless a farlet serves it now: a Node keeps its last status for a while. */
export async function servedNode({ client }: Cluster, name: string, signal: AbortSignal): Promise<Node | undefined> {
  const read = async (): Promise<Lease[]> => {
    const lease = await client.find(resources.leases, { namespace: nodeLeaseNamespace, name }, { signal });
    return lease ? [lease] : [];
  };
  const held = await heldLeases(client, read, signal);
  return held.length > 0 ? client.find(resources.nodes, { name }, { signal }) : undefined;
}
