import { namespaces } from "../api/resources.ts";
import type { KubeClient, RequestOptions } from "./client.ts";
import { BadAnswerError } from "./transport/bad-answer.ts";

/** A cluster is known by the UID of `kube-system`, which cannot be deleted and outlives any change of address. */
export async function readClusterId(client: KubeClient, options?: RequestOptions): Promise<string> {
  const namespace = await client.get(namespaces, { name: "kube-system" }, options);
  if (!namespace.metadata?.uid) throw new BadAnswerError("the answer is not the namespace kube-system");
  return namespace.metadata.uid;
}
