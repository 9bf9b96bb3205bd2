import { resolvePath } from "../../../host/resolve-path.ts";
import { KubeClient } from "../../../kube/client/client.ts";
import { loadConnection } from "../../../kube/client/connection/load.ts";
import type { Logger } from "../../../telemetry/log.ts";
import type { ClusterOptions } from "../options.ts";

export async function connectRemote(
  { kubeconfig, context }: ClusterOptions,
  baseDir: string,
  log: Logger,
): Promise<KubeClient> {
  return new KubeClient(await loadConnection({ kubeconfig: resolvePath(baseDir, kubeconfig), context }), { log });
}
