import { allContainers } from "../../../kube/pods.ts";
import { parseQuantity } from "../../../kube/quantity.ts";
import type { EnvVarSource, Pod } from "../../../kube/types.ts";
import { PodRefusedError, WaitingError, type Resources } from "../../../provider.ts";

/** What the downward API tells beyond the pod's own fields. */
export interface Placement {
  hostIP: string;
  podIPs: readonly string[];
  allocatable: Resources;
}

const escapes = new Map(Array.from('\x07\b\f\n\r\t\v"\\', (character, index) => [character, 'abfnrtv"\\'[index]]));

/** Go's `%q`, which programs that read these files undo. It differs from JSON in what is not printable. */
function quoted(text: string): string {
  const escaped = text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const [letter, digits] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${escapes.get(character) ?? letter + code.toString(16).padStart(digits, "0")}`;
  });
  return `"${escaped}"`;
}

function formatMap(map: Record<string, string> = {}): string {
  return Object.keys(map)
    .sort()
    .map((key) => `${key}=${quoted(map[key] ?? "")}`)
    .join("\n");
}

export function fieldValue({ metadata, spec }: Pod, path: string, { hostIP, podIPs }: Placement): string {
  const [, map, key] = /^metadata\.(labels|annotations)(?:\['(.+)'\])?$/.exec(path) ?? [];
  if (map === "labels" || map === "annotations") {
    if (key === undefined) return formatMap(metadata[map]);
    return new Map(Object.entries(metadata[map] ?? {})).get(key) ?? "";
  }
  const fields = new Map([
    ["metadata.name", metadata.name],
    ["metadata.namespace", metadata.namespace],
    ["metadata.uid", metadata.uid],
    ["spec.nodeName", spec.nodeName ?? ""],
    ["spec.serviceAccountName", spec.serviceAccountName ?? ""],
    ["status.hostIP", hostIP],
    ["status.hostIPs", hostIP],
    ["status.podIP", podIPs[0] ?? ""],
    ["status.podIPs", podIPs.join(",")],
  ]);
  const value = fields.get(path);
  if (value === undefined) throw new PodRefusedError(`The field ${path} is not known.`, "CreateContainerConfigError");
  return value;
}

/** A request or limit in units of the divisor, rounded up. A limit that is not set is the pod's, or else the node's. */
export function resourceValue(
  { spec }: Pod,
  { containerName, resource, divisor }: NonNullable<EnvVarSource["resourceFieldRef"]> & { containerName: string },
  { allocatable }: Placement,
): string {
  const container = allContainers(spec).find(({ name }) => name === containerName);
  if (!container) throw new WaitingError(`container ${containerName} not found`, "CreateContainerConfigError");
  const name = resource.slice(resource.indexOf(".") + 1);
  const candidates = resource.startsWith("limits.")
    ? [container.resources?.limits?.[name], spec.resources?.limits?.[name], allocatable[name]]
    : [container.resources?.requests?.[name]];
  const amount = candidates.map((text) => parseQuantity(text ?? "0")).find(Boolean) ?? 0n;
  const unit = parseQuantity(divisor ?? "0") || parseQuantity("1");
  return ((amount + unit - 1n) / unit).toString();
}
