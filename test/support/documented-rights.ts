import { readFileSync } from "node:fs";

/** The manual's table of rights, as the rules of a ClusterRole. What it limits to one name or namespace is not limited. */
export function documentedRights() {
  const manual = readFileSync(new URL("../../docs/nodes-and-pods.md", import.meta.url), "utf8");
  const section = manual.split(/^## /m).find((text) => text.startsWith("Rights"))!;
  return [...section.matchAll(/^\| (`[^|]+)\|([^|]+)\|/gm)].flatMap(([, names, verbs]) =>
    [...names!.matchAll(/(?:^|, )`([^`.]+)\.?([^`]*)`/g)].map(([, resource, group]) => ({
      apiGroups: [group],
      resources: [resource],
      verbs: verbs!.trim().split(", "),
    })),
  );
}
