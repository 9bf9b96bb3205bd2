import { shortHash } from "../../data/hash.ts";

const dnsLabel = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$/;
const labelName = /^[A-Za-z0-9](?:[-\w.]*[A-Za-z0-9])?$/;

/** What may name a namespace or a container. */
export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && dnsLabel.test(text);
}

/** What may name a node or a pod. Unlike DNS, Kubernetes limits only the whole length. */
export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && text.split(".").every((part) => dnsLabel.test(part));
}

/** A name with an optional `subdomain/` before it. Taints have the same keys. */
export function isLabelKey(text: string): boolean {
  const slash = text.indexOf("/");
  const name = text.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash === -1 || isDnsSubdomain(text.slice(0, slash)));
}

export function isLabelValue(text: string): boolean {
  return text === "" || (text.length <= 63 && labelName.test(text));
}

/** A node's name may be longer than a label's value. */
export function asLabelValue(name: string): string {
  return name.length <= 63 ? name : `${name.slice(0, 54)}-${shortHash(name)}`;
}

/** Any text as lower-case letters, digits and inner dashes. It may come out empty, and two texts alike. */
export function simplified(text: string, length: number): string {
  return text
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-")
    .slice(0, length)
    .replace(/^-|-$/g, "");
}
