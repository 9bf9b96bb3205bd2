import { ApiError, NetworkError, requireKind } from "../../exports/kube.ts";
import { type Controller, type ControllerContext, messageOf, sleep } from "../../exports/sdk.ts";
import { setWebhook } from "./admission/check-set.ts";
import { deletionWebhooks } from "./admission/hold-deletion.ts";
import { collaSets, resourceContexts } from "./api/collaset-kind.ts";
import { podDecorations } from "./api/decoration-kind.ts";
import { operationJobs } from "./api/job-kind.ts";
import { podTransitionRules } from "./api/rule-kind.ts";
import { type Options, options } from "./options.ts";
import { collaSetRights } from "./rights.ts";
import { Dispatcher } from "./sync/dispatcher.ts";
import type { Updaters } from "./update/in-place-updater.ts";

const neededKinds = [collaSets, resourceContexts, podDecorations, podTransitionRules];

/** Waits out an API server that is away or busy. */
async function requireKinds(
  { client, signal }: ControllerContext<unknown>,
  kinds: Parameters<typeof requireKind>[1][],
): Promise<void> {
  for (; !signal.aborted; await sleep(1000, signal)) {
    try {
      await Promise.all(kinds.map((kind) => requireKind(client, kind, signal)));
      return;
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      const isPassing = (one: unknown): boolean =>
        one instanceof NetworkError || (one instanceof ApiError && (one.code >= 500 || one.code === 429));
      if (!signal.aborted && !isPassing(error) && !isPassing(cause)) throw error;
    }
  }
}

/** Runs CollaSets, with their decorations, transition rules and jobs, on nodes of any kind. */
export function collaSetWith(updaters: Updaters): Controller<Options> {
  return {
    name: "collaSet",
    options,
    rights: collaSetRights,
    crds: [...neededKinds, operationJobs].map(({ definition }) => definition),
    webhooks: ({ drainBeforeDeletion }) => [setWebhook(updaters), ...(drainBeforeDeletion ? deletionWebhooks : [])],
    async run(context): Promise<void> {
      await requireKinds(context, neededKinds);
      // Sets go on running in an installation that lacks this kind, or the rights to it.
      const leftOut = await requireKinds(context, [operationJobs]).then(
        () => [],
        (error: unknown) => {
          const message = 'OperationJobs are not run; apply the output of "farlet manifests", and restart farlet';
          context.log.warn({ error: messageOf(error) }, message);
          return ["jobs" as const];
        },
      );
      if (!context.signal.aborted) await new Dispatcher(context, updaters).run(leftOut);
    },
  };
}

export const collaSet = collaSetWith({});
