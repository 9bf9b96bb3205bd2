import { silentLogger } from "../../kube/log.ts";
import { missingRights } from "../../kube/rights.ts";
import type { Check, CheckContext } from "../../provider.ts";
import type { ClusterOptions } from "./options.ts";
import { connectRemote } from "./remote/connect.ts";
import { remoteRights } from "./rights.ts";

export function clusterChecks({ options, baseDir }: CheckContext<ClusterOptions>): Check[] {
  async function run(signal: AbortSignal): Promise<string> {
    const client = await connectRemote(options, baseDir, silentLogger);
    const missing = await missingRights(client, remoteRights(options), signal).finally(() => client.close());
    if (missing.length === 0) return `${client.server.origin} answers, and grants all that is needed`;
    throw new Error(
      `${client.server.origin} does not let farlet ${missing.join(", ")}: apply "farlet manifests -c FILE --remote" there`,
    );
  }
  return [{ subject: "remote cluster", run }];
}
