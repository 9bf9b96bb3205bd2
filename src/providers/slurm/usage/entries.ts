/** The text of `usage.jsonl`, which has a line for each recent pod, and totals for the others. */

import { parseJson, sumUsage, type UsageTotal } from "../../../exports/sdk.ts";

/** One run of a pod. A restore of etcd can make a pod run again under its UID. */
export interface PodEntry extends UsageTotal {
  uid: string;
  startedAt: number;
}

export type Entry = UsageTotal | PodEntry;

/** Earlier days share one total for each namespace. */
const daysKept = 400;
const dayMs = 86_400_000;

export function dayOf(ms: number): string {
  return new Date(ms).toISOString().slice(0, 10);
}

export function isOfPod(entry: Entry): entry is PodEntry {
  return "uid" in entry;
}

export function runOf({ uid, startedAt }: Pick<PodEntry, "uid" | "startedAt">): string {
  return `${uid} ${startedAt}`;
}

/** The line end comes first, so that a torn line takes no other with it. */
export function formatEntries(entries: readonly Entry[]): string {
  return entries.map((entry) => `\n${JSON.stringify({ version: 1, ...entry })}`).join("");
}

function isWhole({ namespace, firstDay, lastDay, pods, waitMs, cpuMs, gpuMs, peakMemoryBytes }: Entry): boolean {
  return (
    [namespace, firstDay, lastDay].every((text) => typeof text === "string") &&
    [pods, waitMs, cpuMs, gpuMs, peakMemoryBytes].every(Number.isFinite)
  );
}

/** Leaves out torn lines, and the repeats that come from a write whose answer was lost. */
export function parseEntries(text: string, path: string): Entry[] {
  const seen = new Set<string>();
  return text.split("\n").flatMap((line) => {
    const { version, ...rest } = (parseJson(line) ?? {}) as { version?: unknown };
    const entry = rest as Entry;
    if (typeof version !== "number") return [];
    if (version !== 1) throw new Error(`${path} has format version ${version}, and this farlet reads version 1`);
    if (!isWhole(entry) || (isOfPod(entry) && seen.has(runOf(entry)))) return [];
    if (isOfPod(entry)) seen.add(runOf(entry));
    return entry;
  });
}

/** Gives the same sums in fewer entries. A pod that could be counted again keeps its own. */
export function foldEntries(entries: readonly Entry[], mayReturn: (uid: string) => boolean, now: number): Entry[] {
  const stays = (entry: Entry): boolean => isOfPod(entry) && mayReturn(entry.uid);
  const oldest = dayOf(now - daysKept * dayMs);
  const totals = sumUsage(
    entries.filter((entry) => !stays(entry)),
    ({ namespace, firstDay }) => `${namespace} ${firstDay < oldest ? "" : firstDay}`,
  );
  return [...totals.values(), ...entries.filter(stays)];
}
