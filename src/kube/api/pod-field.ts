import type { Pod } from "./types.ts";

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

/** What the downward API gives for a field, or undefined if it is not known. */
export function podField(
  { metadata, spec }: Pod,
  path: string,
  { hostIP, podIPs }: { hostIP: string; podIPs: readonly string[] },
): string | undefined {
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
  return fields.get(path);
}
