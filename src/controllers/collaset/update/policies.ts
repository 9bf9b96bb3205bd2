/** What each of the four update policies does to a pod. */

import type { UpdatePolicy } from "../api/types.ts";

export type Method = "InPlace" | "Recreate" | "Replace";

const methods: Record<UpdatePolicy, [ifPossible: Method, otherwise: Method | undefined]> = {
  Recreate: ["Recreate", "Recreate"],
  Replace: ["Replace", "Replace"],
  InPlaceIfPossible: ["InPlace", "Recreate"],
  InPlaceOnly: ["InPlace", undefined],
};

/** Undefined if the policy allows no method that would do. */
export function methodFor(policy: UpdatePolicy, isPossibleInPlace: boolean): Method | undefined {
  return methods[policy][isPossibleInPlace ? 0 : 1];
}
