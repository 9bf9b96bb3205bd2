/** What a rule asks its webhook about a pod, in Kuperator's format. */

import { z } from "zod";
import { type Pod, podField } from "../../../exports/kube.ts";
import { obtain, valueAt } from "../../../exports/sdk.ts";
import type { Rule, Stage } from "../api/types.ts";

const endpoint = z.object({ url: z.url({ protocol: /^https?$/ }), caBundle: z.string().optional() });
const longestPollSeconds = 3600;
const seconds = z
  .int()
  .min(1)
  .transform((value) => Math.min(value, longestPollSeconds));

const ruleWebhook = z.object({
  clientConfig: endpoint.extend({
    poll: endpoint
      .extend({
        rawQueryKey: z.string().optional(),
        intervalSeconds: seconds.default(5),
        timeoutSeconds: seconds.default(60),
      })
      .optional(),
  }),
  failurePolicy: z.enum(["Fail", "Ignore"]).default("Fail"),
  parameters: z
    .array(
      z.object({
        key: z.string(),
        value: z.string().optional(),
        valueFrom: z.object({ fieldRef: z.object({ fieldPath: z.string() }) }).optional(),
      }),
    )
    .max(64)
    .default([]),
});

/** Of one pod. Whoever writes a rule can have each parameter repeat all of the pod. */
const mostParameterKiB = 64;

/** farlet will not make the call, which no `failurePolicy` can pass over. */
export class UnaskableError extends Error {}

export type Endpoint = z.output<typeof endpoint>;
export type RuleWebhook = z.output<typeof ruleWebhook>;

export interface Question {
  /** Of the rule, the pod and its operations. */
  key: string;
  /** Questions that share it can go in one call. */
  ruleKey: string;
  ruleName: string | undefined;
  stage: Stage;
  webhook: RuleWebhook;
  pod: Pod;
}

export interface Reply {
  outcome: "Approved" | "Pending" | "Refused";
  message: string;
}

const parsed = new WeakMap<Rule, RuleWebhook | string>();

/** Gives the field at fault if it is malformed. */
export function parseWebhook(rule: Rule): RuleWebhook | string | undefined {
  if (rule.webhook === undefined) return undefined;
  return obtain(parsed, rule, () => {
    const { data, error } = ruleWebhook.safeParse(rule.webhook);
    return data ?? `${["webhook", ...(error?.issues[0]?.path ?? [])].join(".")} as it is written`;
  });
}

/** The fields of the downward API, and any other by its path. What is no text is sent as JSON. */
export function fieldOf(pod: Pod, path: string): string {
  const { hostIP = "", podIPs = [] } = pod.status ?? {};
  const addresses = { hostIP, podIPs: podIPs.flatMap(({ ip }) => ip ?? []) };
  const value = podField(pod, path, addresses) ?? valueAt(pod, path.split(/[.[\]]+/).filter(Boolean)) ?? "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function resourceOf({ pod, webhook }: Question): object {
  let left = mostParameterKiB * 1024;
  const parameters = webhook.parameters.map(({ key, value, valueFrom }): [string, string] => {
    const text = value || (valueFrom ? fieldOf(pod, valueFrom.fieldRef.fieldPath) : "");
    if ((left -= key.length + text.length) >= 0) return [key, text];
    throw new UnaskableError(`its webhook's parameters for ${pod.metadata.name} exceed ${mostParameterKiB} KiB`);
  });
  return { apiVersion: "core/v1", kind: "Pod", name: pod.metadata.name, parameters: Object.fromEntries(parameters) };
}
