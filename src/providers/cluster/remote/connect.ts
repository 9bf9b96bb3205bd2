import { resolvePath } from "../../../exports/host.ts";
import { KubeClient, loadConnection } from "../../../exports/kube.ts";
import type { Logger } from "../../../exports/sdk.ts";
import type { ClusterOptions } from "../options.ts";
import { connectPeered } from "../peering/credential.ts";

export interface Entry {
  options: ClusterOptions;
  node: string;
  baseDir: string;
  /** Of the home cluster, which keeps the credential of a peered entry. */
  client: KubeClient | undefined;
}

export async function connectRemote({ options, node, baseDir, client }: Entry, log: Logger): Promise<KubeClient> {
  if (options.peered) {
    if (!client) throw new Error("the credential of a peering is in the home cluster, which does not answer");
    return connectPeered(client, node, log);
  }
  const { kubeconfig = "", context } = options;
  return new KubeClient(await loadConnection({ kubeconfig: resolvePath(baseDir, kubeconfig), context }), { log });
}
