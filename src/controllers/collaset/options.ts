import { z } from "zod";
import { parsedBy } from "../../exports/sdk.ts";
import { parseDestination } from "./rule-webhook/destinations.ts";

export const options = z.strictObject({
  drainBeforeDeletion: z
    .boolean()
    .default(true)
    .describe(
      "With `admission`: a pod's delete or eviction waits until it has left service, and an eviction for the set's budgets",
    ),
  ruleWebhooks: z
    .array(z.string().transform(parsedBy(parseDestination)))
    .default([])
    .describe(
      "What a PodTransitionRule's `webhook` may call: origins such as `https://checks.example`, and networks such as `10.96.0.0/12`",
    ),
});

export type Options = z.output<typeof options>;
