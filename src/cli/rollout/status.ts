/** `farlet rollout status`. */

import { childController, untilAborted } from "../../async/abort.ts";
import { sleep } from "../../async/time.ts";
import { collaSets } from "../../controllers/collaset/api/collaset-kind.ts";
import type { CollaSet, Condition } from "../../controllers/collaset/api/types.ts";
import { isForbidden } from "../../kube/api/errors.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import { escapeControls } from "../../telemetry/log-text.ts";
import { silentLogger } from "../../telemetry/log.ts";
import type { RolloutOptions } from "./grammar.ts";

export interface Progress {
  state: "waiting" | "complete" | "failed";
  text: string;
}

const barWidth = 20;

export function progressOf({ metadata, spec, status }: CollaSet): Progress {
  const name = `collaset/${metadata.name}`;
  if (metadata.deletionTimestamp) return { state: "failed", text: `${name} is being deleted` };
  if (!status || (status.observedGeneration ?? 0) < (metadata.generation ?? 0)) {
    return { state: "waiting", text: "waiting for the controller collaSet to see this spec" };
  }
  const [progressing, blocked, update, scale] = ["Progressing", "Blocked", "Update", "Scale"].map(
    (type): Condition | undefined => status.conditions?.find((condition) => condition.type === type),
  );
  const { replicas = 1 } = spec;
  const {
    updatedAvailableReplicas: done = 0,
    availableReplicas: available = 0,
    expectedUpdatedReplicas: expected = replicas,
  } = status;
  const counts = `${done} of ${expected} updated and available, ${available} of ${replicas} available`;
  if (progressing?.reason === "Complete" && available >= replicas) {
    const held = expected < replicas ? `, with ${replicas - expected} held at older revisions` : "";
    return { state: "complete", text: `${name} is rolled out${held}: ${counts}` };
  }
  const causes = [update, scale].filter((one) => one?.status === "False").map((one) => one?.message);
  const cause = [...(spec.paused ? ["it is paused"] : []), ...(causes.length > 0 ? causes : [blocked?.message])]
    .filter(Boolean)
    .join("; ");
  if (progressing?.status === "False")
    return { state: "failed", text: `${name} has made ${progressing.message}: ${cause || counts}` };
  if (blocked?.reason.startsWith("Cannot"))
    return { state: "failed", text: `${name} cannot be rolled out: ${blocked.message}` };
  const filled = Math.floor(barWidth * Math.min(1, expected > 0 ? done / expected : 1));
  return { state: "waiting", text: `[${"#".repeat(filled).padEnd(barWidth)}] ${counts}${cause && `; ${cause}`}` };
}

/** Prints each change, and throws unless the rollout completes. */
export async function followRollout(
  client: KubeClient,
  first: CollaSet,
  options: RolloutOptions,
  signal: AbortSignal,
): Promise<void> {
  const { namespace, name } = first.metadata;
  const over = childController(signal);
  const complete = new Error("complete");
  let shown = "";
  const look = (set: CollaSet): void => {
    const { state, text } = progressOf(set);
    if (over.signal.aborted) return;
    if (state === "failed") return over.abort(new Error(text));
    if (text !== shown) process.stdout.write(`${escapeControls((shown = text))}\n`);
    if (state === "complete" || options.watch === false) over.abort(complete);
  };
  look(first);
  const informer = new Informer(client, collaSets, {
    namespace,
    fieldSelector: `metadata.name=${name}`,
    log: silentLogger,
    onChange: look,
    onDelete: () => over.abort(new Error(`collaset/${name} was deleted`)),
    onError: (error) => isForbidden(error) && over.abort(error),
  });
  void informer.synced.then(
    () => informer.values().length === 0 && over.abort(new Error(`collaset/${name} was deleted`)),
  );
  const { timeout } = options;
  const timer = timeout ? sleep(timeout, over.signal) : untilAborted(over.signal);
  await Promise.all([
    informer.run(over.signal),
    timer.then(() => over.abort(new Error(`collaset/${name} is not rolled out after ${(timeout ?? 0) / 1000} s`))),
  ]);
  // An interrupted wait must not read as a success.
  if (signal.aborted) throw new Error(`stopped waiting for collaset/${name}`);
  if (over.signal.reason !== complete) throw over.signal.reason as Error;
}
