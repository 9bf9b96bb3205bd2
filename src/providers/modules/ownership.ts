/** Whose a module's name is on one base. */

import type { BizRef, Cause, ModuleState } from "../../exports/sdk.ts";
import { newestFirst, type Claim } from "./claim.ts";
import { keyOf } from "./module-table.ts";
import { moduleOf, type Situation } from "./next-step.ts";

/** Undefined for a module that farlet must leave alone. The namespace is known for those that are in a ledger. */
export type OwnerOf = (module: BizRef) => { namespace?: string } | undefined;

/** A pod that runs the module, then one that has, then one whose install was sent, and among equals the oldest. */
export function seniorFirst(a: Claim, b: Claim): number {
  const standing = ({ facts, attempts }: Claim): number =>
    facts?.state.running ? 3 : facts?.containerID ? 2 : Math.min(attempts, 1);
  return standing(b) - standing(a) || newestFirst(b, a);
}

/** Keeps a name for its namespace over a gap between two of its pods, as in a rollout with no surge. */
export class NameHolders {
  readonly #keptMs: number;
  /** By name. `until` is infinite while the namespace has a pod for it. */
  readonly #holders = new Map<string, { namespace: string; until: number }>();

  constructor(keptMs: number) {
    this.#keptMs = keptMs;
  }

  get names(): Iterable<string> {
    return this.#holders.keys();
  }

  of(name: string, now: number): string | undefined {
    const holder = this.#holders.get(name);
    return holder && holder.until > now ? holder.namespace : undefined;
  }

  /** Takes who has the name now. Gives the time at which it comes free. */
  follow(name: string, { claims: [claim], present, isOurs, now }: Situation): number {
    if (claim) this.#holders.set(name, { namespace: claim.namespace, until: Infinity });
    const holder = this.#holders.get(name);
    if (claim || !holder || present.some(isOurs)) return Infinity;
    holder.until = Math.min(holder.until, now + this.#keptMs);
    if (holder.until <= now) this.#holders.delete(name);
    return holder.until;
  }
}

/** Those among the claims on one name that may not have it, with the reason. The others are all of one namespace. */
export function barredClaims(
  claims: Claim[],
  present: ModuleState[],
  ownerOf: OwnerOf,
  keptFor?: string,
): Map<Claim, Cause> {
  const recorded = present.flatMap((module) => ownerOf(module)?.namespace ?? []);
  const owners = keptFor === undefined ? recorded : [keptFor];
  const holder = claims
    .toSorted(seniorFirst)
    .find(({ namespace }) => owners.length === 0 || owners.includes(namespace))?.namespace;
  const foreign = present.find((module) => !ownerOf(module));
  function whyNot(claim: Claim): string | undefined {
    if (claim.namespace !== holder) {
      return `Another namespace has the module ${claim.request.bizName} on this base. Give the container another name, or choose another base.`;
    }
    if (!foreign || moduleOf(claim, present)) return undefined;
    return `The base has the module ${keyOf(foreign)}, which farlet did not install and so leaves alone. Uninstall it, or set the provider's ownsBases.`;
  }
  return new Map(
    claims.flatMap((claim) => {
      const message = whyNot(claim);
      return message ? [[claim, { reason: "NameTaken", message }] as const] : [];
    }),
  );
}
