/**
 * The record that a peering was ended. It is in the cluster, where every replica finds it and no state folder is needed.
 * It is a Lease, which farlet has the rights for in any case.
 */

import {
  asLabelValue,
  type Lease,
  managedByFarlet,
  nodeLeaseNamespace,
  type ObjectRef,
} from "../../../exports/kube.ts";
import { prefix } from "../keys.ts";

const recordAnnotation = `${prefix}ended-offer`;

export function endRecordOf(node: string): Required<ObjectRef> {
  return { namespace: nodeLeaseNamespace, name: `farlet-ended-${asLabelValue(node)}` };
}

export function endRecord(node: string, offerUid: string): Lease {
  return { metadata: { ...endRecordOf(node), labels: managedByFarlet, annotations: { [recordAnnotation]: offerUid } } };
}

/** The UID of the Advertisement whose deletion ended the peering. */
export function endedOffer(record: Lease | undefined): string | undefined {
  return record && (record.metadata?.annotations?.[recordAnnotation] ?? "");
}

export function howToResume(node: string): string {
  const { namespace, name } = endRecordOf(node);
  return `the peering was ended, so there is no node; to peer again, run "kubectl -n ${namespace} delete lease ${name}"`;
}
