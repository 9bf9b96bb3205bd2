import type { Resource } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import type { KubeClient } from "./client.ts";

interface GroupList {
  groups?: { name: string; versions: { groupVersion: string }[] }[];
}

interface ResourceList {
  resources?: { name: string; kind: string; namespaced: boolean; verbs?: string[] }[];
}

/** Every kind that the deletion of a namespace removes, in one of its versions. Throws unless every group answers. */
export async function kindsInNamespaces(client: KubeClient, signal: AbortSignal): Promise<Resource<KubeObject>[]> {
  const { groups = [] } = (await client.discover("/apis", signal)) as GroupList;
  const versions = groups.flatMap(({ name, versions: served }) =>
    served.map(({ groupVersion }) => ({ group: name, apiVersion: groupVersion, path: `/apis/${groupVersion}` })),
  );
  const kinds = new Map<string, Resource<KubeObject>>();
  for (const { group, apiVersion, path } of [{ group: "", apiVersion: "v1", path: "/api/v1" }, ...versions]) {
    const { resources = [] } = (await client.discover(path, signal)) as ResourceList;
    for (const { name: plural, kind, namespaced, verbs = [] } of resources) {
      const isRemoved = namespaced && verbs.includes("list") && verbs.includes("delete");
      if (isRemoved && !kinds.has(`${plural}.${group}`))
        kinds.set(`${plural}.${group}`, { apiVersion, kind, plural, namespaced });
    }
  }
  return [...kinds.values()];
}
