import type { Ids } from "../../../launcher/user-namespace.ts";

/** How many ids each call takes: the real one, the effective one and the saved one. */
export const idCalls = {
  setuid: { id: "uid", count: 1 },
  setreuid: { id: "uid", count: 2 },
  setresuid: { id: "uid", count: 3 },
  setgid: { id: "gid", count: 1 },
  setregid: { id: "gid", count: 2 },
  setresgid: { id: "gid", count: 3 },
} as const;

export type IdCall = keyof typeof idCalls;

/** -1, which leaves an id as it is. */
export const unchanged = 0xffffffff;

/**
 * What becomes of a call that sets ids. Only a change for good is made. One of the effective id alone is `pretended`,
 * since its caller wants to come back, and one identity gives it the same rights either way.
 */
export function outcomeOf(
  call: IdCall,
  args: readonly number[],
  { ids, mayChangeGroup }: { ids: Ids; mayChangeGroup: boolean },
): "unchanged" | "refused" | "pretended" | Ids {
  const { id, count } = idCalls[call];
  // The saved id gives no right that one identity lacks.
  const given = args.slice(0, Math.min(count, 2));
  if (given.every((value) => value === unchanged || value === ids[id])) return "unchanged";
  if (ids.uid !== 0 && !(id === "gid" && mayChangeGroup)) return "refused";
  const [real = unchanged, effective = real] = given;
  const isForGood = real !== unchanged && real !== ids[id] && [real, unchanged].includes(effective);
  return isForGood ? { ...ids, [id]: real } : "pretended";
}
