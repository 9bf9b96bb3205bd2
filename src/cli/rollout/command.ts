import { collaSets } from "../../controllers/collaset/api/collaset-kind.ts";
import type { CollaSet } from "../../controllers/collaset/api/types.ts";
import { ApiError } from "../../kube/api/errors.ts";
import { KubeClient } from "../../kube/client/client.ts";
import { loadConnection } from "../../kube/client/connection/load.ts";
import { silentLogger } from "../../telemetry/log.ts";
import { version } from "../../version.ts";
import type { RolloutOptions, RolloutVerb } from "./grammar.ts";
import { history, undo } from "./revisions.ts";
import { followRollout } from "./status.ts";

async function setPaused(
  client: KubeClient,
  { metadata, spec }: CollaSet,
  paused: boolean,
  signal: AbortSignal,
): Promise<string> {
  if ((spec.paused ?? false) === paused) return `collaset/${metadata.name} is ${paused ? "already" : "not"} paused\n`;
  await client.patch(collaSets, metadata, { spec: { paused: paused || null } }, { type: "merge", signal });
  return `collaset/${metadata.name} ${paused ? "paused" : "resumed"}\n`;
}

export async function runRollout(
  verb: RolloutVerb,
  name: string,
  options: RolloutOptions,
  signal: AbortSignal,
): Promise<void> {
  const connection = await loadConnection({ kubeconfig: options.kubeconfig, context: options.context });
  const client = new KubeClient(connection, { log: silentLogger, userAgent: `farlet/${version}` });
  const namespace = options.namespace ?? (connection.namespace || "default");
  try {
    const set = await client.get(collaSets, { namespace, name }, { signal }).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.code !== 404) throw error;
      const lacks = error.status.details?.name
        ? `the namespace ${namespace} has no CollaSet ${name}`
        : "the cluster has no kind CollaSet";
      throw new Error(lacks, { cause: error });
    });
    if (verb === "status") await followRollout(client, set, options, signal);
    else if (verb === "history") process.stdout.write(await history(client, set, options.revision, signal));
    else if (verb === "undo") process.stdout.write(await undo(client, set, options.toRevision, signal));
    else process.stdout.write(await setPaused(client, set, verb === "pause", signal));
  } finally {
    client.close();
  }
}
