import { resolve } from "node:path";
import { KubeClient } from "../../kube/client.ts";
import { loadConnection } from "../../kube/connection.ts";
import { silentLogger } from "../../kube/log.ts";
import { missingRights } from "../../kube/rights.ts";
import type { Check, CheckContext } from "../../provider.ts";
import type { ClusterOptions } from "./options.ts";
import { remoteRights } from "./rights.ts";

export function clusterChecks({ options, baseDir }: CheckContext<ClusterOptions>): Check[] {
  async function run(signal: AbortSignal): Promise<string> {
    const connection = await loadConnection({
      kubeconfig: resolve(baseDir, options.kubeconfig),
      context: options.context,
    });
    const client = new KubeClient(connection, { log: silentLogger });
    const missing = await missingRights(client, remoteRights(options), signal).finally(() => client.close());
    if (missing.length === 0) return `${client.server.origin} answers, and grants all that is needed`;
    throw new Error(
      `${client.server.origin} does not let farlet ${missing.join(", ")}: apply "farlet manifests -c FILE --remote" there`,
    );
  }
  return [{ subject: "remote cluster", run }];
}
