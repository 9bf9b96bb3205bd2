import { z } from "zod";
import { ApiError, NetworkError, requireKind } from "../../exports/kube.ts";
import { type Controller, type ControllerContext, sleep } from "../../exports/sdk.ts";
import { collaSets, resourceContexts } from "./api/collaset-kind.ts";
import { podDecorations } from "./api/decoration-kind.ts";
import { podTransitionRules } from "./api/rule-kind.ts";
import { collaSetRights } from "./rights.ts";
import { Dispatcher } from "./sync/dispatcher.ts";
import type { Updaters } from "./update/in-place-updater.ts";

const ownKinds = [collaSets, resourceContexts, podDecorations, podTransitionRules];

/** Waits out an API server that is away or busy. */
async function requireKinds({ client, signal }: ControllerContext<unknown>): Promise<void> {
  for (; !signal.aborted; await sleep(1000, signal)) {
    try {
      await Promise.all(ownKinds.map((kind) => requireKind(client, kind, signal)));
      return;
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      const isPassing = (one: unknown): boolean =>
        one instanceof NetworkError || (one instanceof ApiError && (one.code >= 500 || one.code === 429));
      if (!signal.aborted && !isPassing(error) && !isPassing(cause)) throw error;
    }
  }
}

/** Runs CollaSets, with their decorations and transition rules, on nodes of any kind. */
export function collaSetWith(updaters: Updaters): Controller {
  return {
    name: "collaSet",
    options: z.strictObject({}),
    rights: collaSetRights,
    crds: ownKinds.map(({ definition }) => definition),
    async run(context): Promise<void> {
      await requireKinds(context);
      if (!context.signal.aborted) await new Dispatcher(context, updaters).run();
    },
  };
}
