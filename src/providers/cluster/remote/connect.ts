import { resolvePath } from "../../../exports/host.ts";
import { KubeClient, loadConnection } from "../../../exports/kube.ts";
import type { Logger } from "../../../exports/sdk.ts";
import type { ClusterOptions } from "../options.ts";

export interface Entry {
  options: ClusterOptions;
  node: string;
  baseDir: string;
  /** Of the home cluster, which keeps the credential of a peered entry. */
  client: KubeClient | undefined;
}

export async function connectRemote({ options, baseDir }: Entry, log: Logger): Promise<KubeClient> {
  const { kubeconfig = "", context } = options;
  return new KubeClient(await loadConnection({ kubeconfig: resolvePath(baseDir, kubeconfig), context }), { log });
}
