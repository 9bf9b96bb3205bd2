import type { KubeClient, RequestOptions } from "./client.ts";
import { namespaces } from "./resources.ts";

/** A cluster is known by the UID of `kube-system`, which cannot be deleted and outlives any change of address. */
export async function readClusterId(client: KubeClient, options?: RequestOptions): Promise<string> {
  const namespace = await client.get(namespaces, { name: "kube-system" }, options);
  return namespace.metadata?.uid ?? "";
}
