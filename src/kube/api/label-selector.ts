import { meetsRequirement } from "./node-selector.ts";
import type { LabelSelector } from "./types.ts";

export type { LabelSelector };

/** An empty selector selects everything, and an absent one nothing. */
export function selects(selector: LabelSelector | undefined, labels: Record<string, string> = {}): boolean {
  if (!selector) return false;
  const valueOf = (key: string): string | undefined => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  for (const key in selector.matchLabels) if (valueOf(key) !== selector.matchLabels[key]) return false;
  return selector.matchExpressions?.every((one) => meetsRequirement(one, valueOf(one.key))) ?? true;
}

/** As `kubectl --selector` takes it. */
export function formatSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === "Exists") return key;
    return operator === "DoesNotExist" ? `!${key}` : `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join(",");
}
