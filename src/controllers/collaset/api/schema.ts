/** Parts that the definitions of the kinds share. */

import { openapi, type Schema } from "../../../exports/kube.ts";

const { checked, described, listOf, object } = openapi;

export const apiVersion = "apps.kusionstack.io/v1alpha1";

export const text: Schema = { type: "string" };
export const flag: Schema = { type: "boolean" };
export const count: Schema = { type: "integer", format: "int32", minimum: 0 };
export const textMap: Schema = { type: "object", additionalProperties: text };

export const amount: Schema = {
  "x-kubernetes-int-or-string": true,
  anyOf: [{ type: "integer" }, { type: "string" }],
  pattern: "^(100|[1-9]?[0-9])%$",
  minimum: 0,
  maxLength: 4,
};

/** The first is the default. */
export function choice(...values: string[]): Schema {
  return { type: "string", enum: values, default: values[0] };
}

const labelName = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const labelKey = `^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${labelName}$`;
const labelValue: Schema = { type: "string", maxLength: 63, pattern: `^(${labelName})?$` };

const requirement = object(
  {
    key: { type: "string", maxLength: 317, pattern: labelKey },
    operator: { type: "string", enum: ["In", "NotIn", "Exists", "DoesNotExist"] },
    values: listOf(labelValue, 256),
  },
  {
    required: ["key", "operator"],
    ...checked({
      "In and NotIn need values, and Exists and DoesNotExist take none":
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    }),
  },
);

export const selector = object(
  {
    matchLabels: {
      type: "object",
      maxProperties: 64,
      additionalProperties: labelValue,
      ...checked({ "each key must be a label's": `self.all(key, key.matches('${labelKey}'))` }),
    },
    matchExpressions: listOf(requirement, 64),
  },
  { "x-kubernetes-map-type": "atomic" },
);

export const generation: Schema = { type: "integer", format: "int64" };

export const revisionStatus = {
  observedGeneration: generation,
  currentRevision: described("The revision that all pods last had.", text),
  updatedRevision: described("The revision of the present spec.", text),
  collisionCount: count,
};

export const time: Schema = { type: "string", format: "date-time", nullable: true };

export const conditions = listOf(
  object({ type: text, status: text, reason: text, message: text, lastTransitionTime: time, lastUpdateTime: time }),
);

export function counts(names: readonly string[]): Record<string, Schema> {
  return Object.fromEntries(names.map((name) => [name, count]));
}
