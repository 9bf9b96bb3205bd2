/** The labels and taints that the configuration puts on nodes. */

import { z } from "zod";
import { isLabelKey, isLabelValue } from "../kube/api/names.ts";
import type { Taint } from "../kube/api/types.ts";
import { parsedBy } from "../sdk/options.ts";
import { quote } from "./key-path.ts";
import { listOf, suggest } from "./suggest.ts";

const effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;
const characters = 'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

function notAKey(text: string): string {
  return `${quote(text)} is not a valid key; use ${characters}, after an optional prefix such as example.com/`;
}

function notAValue(text: string): string {
  return `${quote(text)} is not a valid value; use ${characters}`;
}

const key = z.string().refine(isLabelKey, { error: ({ input }) => notAKey(String(input)) });
const value = z.string().refine(isLabelValue, { error: ({ input }) => notAValue(String(input)) });

export const labels = z.record(
  key,
  value.nullable().transform((text) => text ?? ""),
);

/** Reads kubectl's `key=value:Effect` or `key:Effect`. */
function parseTaint(text: string): Taint {
  const [, key, value, effect] = /^([^=:]*)(?:=([^:]*))?:([^:]*)$/.exec(text) ?? [];
  if (key === undefined || effect === undefined) {
    throw new Error(`${quote(text)} is not a taint; write key=value:Effect, such as dedicated=batch:NoSchedule`);
  }
  if (!isLabelKey(key)) throw new Error(notAKey(key));
  if (value && !isLabelValue(value)) throw new Error(notAValue(value));
  if (!effects.some((known) => known === effect)) {
    const meant = suggest(effect, effects);
    const hint = meant === undefined ? "" : `; did you mean ${quote(meant)}?`;
    throw new Error(`the effect must be ${listOf(effects, "or")}, not ${quote(effect)}${hint}`);
  }
  return { key, ...(value ? { value } : {}), effect };
}

export const taints = z
  .array(
    z.union([
      z.string().transform(parsedBy(parseTaint)),
      z.strictObject({ key, value: value.optional(), effect: z.enum(effects) }),
    ]),
  )
  .superRefine((list, context) => {
    // The API server would refuse the whole Node.
    const seen = new Set<string>();
    for (const [index, taint] of list.entries()) {
      if (typeof taint !== "object") continue;
      const identity = `${taint.key}:${taint.effect}`;
      if (seen.has(identity)) {
        context.addIssue({ code: "custom", path: [index], message: `repeats the key and effect ${identity}` });
      }
      seen.add(identity);
    }
  });
