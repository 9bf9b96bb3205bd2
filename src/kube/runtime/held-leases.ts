import { writersOf } from "../api/managed-fields.ts";
import type { Resource } from "../api/resources.ts";
import type { KubeObject, Lease } from "../api/types.ts";
import type { KubeClient } from "../client/client.ts";

/** Every account may make one, and the answer bears the API server's time. */
const selfReviews: Resource<KubeObject> = {
  apiVersion: "authentication.k8s.io/v1",
  kind: "SelfSubjectReview",
  plural: "selfsubjectreviews",
  namespaced: false,
  review: true,
};

/** The API server gives its times in whole seconds. */
const roundingMs = 1000;

/**
 * Those of the Leases that have a holder and have not run out, for a command that cannot watch them for their duration.
 * Both the renewal and the present are timed by the API server, so neither the holder's clock nor this host's counts.
 */
export async function heldLeases(
  client: KubeClient,
  read: () => Promise<Lease[]>,
  signal: AbortSignal,
): Promise<Lease[]> {
  // The time comes first, so that a slow answer cannot make a Lease look older than it is.
  const review = await client.create(selfReviews, {}, { signal });
  const nowMs = Date.parse(review.metadata?.creationTimestamp ?? "");
  if (Number.isNaN(nowMs)) throw new Error("the API server did not give its time in a SelfSubjectReview");
  const claimed = (await read()).filter(({ spec }) => spec?.holderIdentity);
  return claimed.filter(({ metadata = {}, spec }) => {
    const renewed = writersOf(metadata, "spec", "renewTime")[0]?.time ?? spec?.renewTime ?? "";
    return Date.parse(renewed) + (spec?.leaseDurationSeconds ?? 0) * 1000 + roundingMs > nowMs;
  });
}
