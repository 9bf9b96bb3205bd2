import { type KubeClient, sameJson, timestamp } from "../../../exports/kube.ts";
import { offerState } from "./describe.ts";
import { advertisements, type Advertisement, type Offer } from "./kinds.ts";

/** Keeps the Advertisement until its pods are gone, so that a deletion is not missed while farlet is down. */
export const offerFinalizer = "farlet.io/offer";
const managedBy = "app.kubernetes.io/managed-by";

export interface OfferWrite {
  client: KubeClient;
  name: string;
  /** Undefined if farlet is not to make one, or cannot now. */
  offer: Offer | undefined;
  validForMs: number;
  signal: AbortSignal;
}

/** Makes the next write that the Advertisement needs, if any. The watch then brings it back. */
export async function writeAdvertisement(stored: Advertisement | undefined, write: OfferWrite): Promise<void> {
  const { client, name, offer, validForMs, signal } = write;
  const now = Date.now();
  const spec = offer && { ...offer, expires: timestamp(now + validForMs) };
  if (!stored) {
    const metadata = { name, labels: { [managedBy]: "farlet" }, finalizers: [offerFinalizer] };
    if (spec) await client.create(advertisements, { metadata, spec }, { signal });
    return;
  }
  const { finalizers = [], labels, deletionTimestamp, generation } = stored.metadata ?? {};
  const isStale =
    !sameJson(stored.spec, spec, "expires") || !(Date.parse(stored.spec.expires ?? "") > now + (validForMs * 2) / 3);
  const status = { ...offerState(stored, now), observedGeneration: generation };
  if (!deletionTimestamp && !finalizers.includes(offerFinalizer)) {
    const metadata = { ...stored.metadata, finalizers: [...finalizers, offerFinalizer] };
    await client.update(advertisements, { ...stored, metadata }, { signal });
  } else if (!deletionTimestamp && spec && labels?.[managedBy] === "farlet" && isStale) {
    await client.update(advertisements, { ...stored, spec }, { signal });
  } else if (!sameJson(stored.status, status)) {
    await client.update(advertisements, { ...stored, status }, { subresource: "status", signal });
  }
}
