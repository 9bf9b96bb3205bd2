import type { Cluster } from "./cluster.ts";
import { eventually } from "./eventually.ts";

/**
 * Resolves once the API server serves every CustomResourceDefinition that it has. `kubectl wait` will not do: it fails
 * on a definition that has no conditions yet.
 */
export async function definitionsEstablished({ kubectl }: Pick<Cluster, "kubectl">) {
  const pending = async () => {
    const { items } = JSON.parse(await kubectl(["get", "crd", "-o", "json"])) as {
      items: { metadata: { name: string }; status?: { conditions?: { type: string; status: string }[] | null } }[];
    };
    return items
      .filter(({ status }) => !status?.conditions?.some((one) => one.type === "Established" && one.status === "True"))
      .map(({ metadata }) => metadata.name);
  };
  await eventually(pending).toEqual([]);
}
