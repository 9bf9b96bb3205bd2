import { resolvePath } from "../../../exports/host.ts";
import { KubeClient, loadConnection } from "../../../exports/kube.ts";
import type { Logger } from "../../../exports/sdk.ts";
import type { ClusterOptions } from "../options.ts";

export async function connectRemote(
  { kubeconfig, context }: ClusterOptions,
  baseDir: string,
  log: Logger,
): Promise<KubeClient> {
  return new KubeClient(await loadConnection({ kubeconfig: resolvePath(baseDir, kubeconfig), context }), { log });
}
