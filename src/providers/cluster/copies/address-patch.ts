/**
 * How the address of a copied Ingress or load balancer comes home. Each node notes its copy's addresses in an annotation
 * of its own. The status is written only while it says just what those annotations do, so once a controller at home
 * has put anything else there, or has cleared it, the status is that controller's.
 */

import { isIP } from "node:net";
import { asLabelValue, isDnsSubdomain, type KubeObject } from "../../../exports/kube.ts";
import { prefix } from "../keys.ts";

export interface Addressed extends KubeObject {
  spec?: object;
  status?: { loadBalancer?: { ingress?: readonly { ip?: string; hostname?: string }[] } };
}

const addressPrefix = `address.${prefix}`;

export function addressAnnotation(node: string): string {
  return addressPrefix + asLabelValue(node);
}

function distinct(addresses: readonly string[]): string[] {
  return [...new Set(addresses)].filter(Boolean).sort();
}

export function addressesOf(object: Addressed | undefined): string[] {
  return distinct(
    (object?.status?.loadBalancer?.ingress ?? []).flatMap(({ ip = "", hostname = "" }) => [ip, hostname]),
  );
}

/** Just the annotations in which nodes have noted addresses. */
export function notesOf({ metadata }: KubeObject): Record<string, string> {
  return Object.fromEntries(
    Object.entries(metadata?.annotations ?? {}).filter(([key]) => key.startsWith(addressPrefix)),
  );
}

function noted(notes: Record<string, string>): string[] {
  const all = Object.values(notes).flatMap((text) => text.split(","));
  return distinct(all.filter((one) => isIP(one) || isDnsSubdomain(one)));
}

/** A merge patch for the status subresource, or undefined if the object has these addresses of this node's already. */
export function addressPatch(object: Addressed, kind: string, node: string, addresses: string[]): object | undefined {
  const [key, notes, text] = [addressAnnotation(node), notesOf(object), addresses.join(",")];
  if ((notes[key] ?? "") === text) return undefined;
  const { uid, resourceVersion } = object.metadata ?? {};
  const metadata = { uid, resourceVersion, annotations: { [key]: text || null } };
  if (addressesOf(object).join() !== noted(notes).join()) return { metadata };
  // Without Proxy, kube-proxy at home would take the traffic for an address that the remote has chosen.
  const ipMode = kind === "Service" ? "Proxy" : undefined;
  const ingress = noted({ ...notes, [key]: text }).map((one) => (isIP(one) ? { ip: one, ipMode } : { hostname: one }));
  return { metadata, status: { loadBalancer: { ingress } } };
}
