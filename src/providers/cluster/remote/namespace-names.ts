import { shortHash } from "../../../exports/sdk.ts";
import type { ClusterOptions } from "../options.ts";

export type NamespaceNaming = Pick<ClusterOptions, "remoteNamespaces"> & { suffixedNamespaces?: readonly string[] };

/** Undefined for a namespace that a map leaves out. */
export function remoteNamespaceOf(home: string, naming: NamespaceNaming, origin: string): string | undefined {
  const { remoteNamespaces: rule, suffixedNamespaces = [] } = naming;
  if (rule === "same" && !suffixedNamespaces.includes(home)) return home;
  if (typeof rule !== "string") return Object.hasOwn(rule, home) ? rule[home] : undefined;
  const whole = `${home}-${origin}`;
  // Only a name that was cut has all 63 characters, so none that was not can equal it.
  return whole.length < 63 ? whole : `${home.slice(0, 63 - origin.length - 14)}-${shortHash(home, 12)}-${origin}`;
}
