import type { KubeClient } from "../../kube/client.ts";
import { silentLogger } from "../../kube/log.ts";
import { nodes } from "../../kube/resources.ts";
import { missingRights, someOf } from "../../kube/rights.ts";
import type { Check, CheckContext, Finding } from "../../provider.ts";
import { takesOurPods } from "./node/offer.ts";
import type { ClusterOptions } from "./options.ts";
import { connectRemote } from "./remote/connect.ts";
import { remoteRights } from "./rights.ts";

export function clusterChecks({ options, baseDir }: CheckContext<ClusterOptions>): Check[] {
  async function examine(client: KubeClient, signal: AbortSignal): Promise<Finding> {
    const { origin } = client.server;
    const missing = await missingRights(client, remoteRights(options), signal);
    if (missing.length > 0)
      throw new Error(
        `${origin} does not let farlet ${someOf(missing)}: apply "farlet manifests -c FILE --remote" there`,
      );
    const found = `${origin} answers, and grants all that is needed`;
    if (options.offer.manual) return found;
    const { items } = await client.list(nodes, { signal });
    return items.some((node) => takesOurPods(node, options))
      ? found
      : {
          warning: `${found}, but none of its ${items.length} nodes takes our pods: see remoteNodeSelector and remoteTolerations`,
        };
  }

  async function run(signal: AbortSignal): Promise<Finding> {
    const client = await connectRemote(options, baseDir, silentLogger);
    return examine(client, signal).finally(() => client.close());
  }
  return [{ subject: "remote cluster", run }];
}
