/** The four update policies, behind one interface. */

import type { UpdatePolicy } from "../api/types.ts";
import type { InPlaceUpdater, Updaters } from "./in-place-updater.ts";
import { standardInPlace } from "./standard.ts";

export type Method = "InPlace" | "Recreate" | "Replace";

export interface Updater {
  /** Undefined if the policy allows no method that would do. */
  methodFor(isPossibleInPlace: boolean): Method | undefined;
  /** Under any policy it sees to the end of an in-place update that has begun. */
  inPlace: InPlaceUpdater;
}

const methods: Record<UpdatePolicy, [ifPossible: Method, otherwise: Method | undefined]> = {
  Recreate: ["Recreate", "Recreate"],
  Replace: ["Replace", "Replace"],
  InPlaceIfPossible: ["InPlace", "Recreate"],
  InPlaceOnly: ["InPlace", undefined],
};

export function updaterFor(policy: UpdatePolicy, { inPlaceOnly }: Updaters): Updater {
  return {
    methodFor: (isPossibleInPlace) => methods[policy][isPossibleInPlace ? 0 : 1],
    inPlace: (policy === "InPlaceOnly" && inPlaceOnly) || standardInPlace,
  };
}
