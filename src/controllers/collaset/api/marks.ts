/** Reads what labels and annotations say of a pod or a claim. Anyone may have written them. */

import { isTerminal, type KubeObject, type Pod, podCondition } from "../../../exports/kube.ts";
import { label, trigger } from "./keys.ts";

export function labelOf({ metadata }: KubeObject, key: string): string | undefined {
  return metadata?.labels?.[key];
}

export function hasLabel(object: KubeObject, key: string): boolean {
  return labelOf(object, key) !== undefined;
}

export function triggerOf(pod: Pod, name: keyof typeof trigger): string | undefined {
  const [newer, older] = trigger[name];
  return labelOf(pod, newer) ?? labelOf(pod, older);
}

export function parseId(text: string | undefined): number | undefined {
  return text !== undefined && /^(0|[1-9]\d{0,8})$/.test(text) ? Number(text) : undefined;
}

export function idOf(object: KubeObject): number | undefined {
  return parseId(labelOf(object, label.instanceId));
}

export function isTerminating({ metadata }: KubeObject): boolean {
  return metadata?.deletionTimestamp !== undefined;
}

export function isLive(pod: Pod): boolean {
  return !isTerminating(pod) && !isTerminal(pod.status?.phase);
}

export function isReady(pod: Pod): boolean {
  return podCondition(pod, "Ready")?.status === "True";
}

export function isAvailable(pod: Pod): boolean {
  return hasLabel(pod, label.available) && isLive(pod) && isReady(pod);
}
