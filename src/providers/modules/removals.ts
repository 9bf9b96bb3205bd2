import { type BizRef, type Cause, type ModuleState, obtain, type PodEvent } from "../../exports/sdk.ts";
import type { Claim } from "./claim.ts";
import { keyOf } from "./module-table.ts";
import { moduleOf, predecessorOf, type Situation } from "./next-step.ts";
import type { Owners } from "./owners.ts";

/** How far a module that the base has is on its way out. */
export interface Removal {
  since: number;
  /** It goes as soon as nothing wants it. */
  released: boolean;
  attempts: number;
  dueAt: number;
  /** Why its last uninstall failed, and the pods that have been told. */
  failure?: Cause;
  told: Set<string>;
  /** Which probe it has failed. The base does not know, and still lists it as active. */
  unhealthy?: string;
}

export interface RemovalServices {
  owners: Owners;
  situation(name: string): Situation;
  /** Logs what befalls a module, and records it on these pods, or on the Node if there are none. */
  record(module: BizRef, uids: string[], event: PodEvent): void;
}

/** The removals on one base, the pods that wait for them, and the record of each. */
export class Removals {
  /** By pod. One that was deleted by force can take no event. */
  readonly leaving = new Map<string, { claims: Claim[]; isInApi: boolean }>();
  readonly #services: RemovalServices;
  /** By name and version. */
  readonly #removals = new Map<string, Removal>();

  constructor(services: RemovalServices) {
    this.#services = services;
  }

  of(module: BizRef): Removal {
    return obtain(this.#removals, keyOf(module), (): Removal => ({
      since: performance.now(),
      released: false,
      attempts: 0,
      dueAt: 0,
      told: new Set(),
    }));
  }

  whyUnhealthy(module: BizRef): string | undefined {
    return this.#removals.get(keyOf(module))?.unhealthy;
  }

  keepOnly(modules: BizRef[]): void {
    const present = new Set(modules.map(keyOf));
    for (const key of this.#removals.keys()) if (!present.has(key)) this.#removals.delete(key);
  }

  /** The modules that must go before this claim's pod does. */
  leftBy(claim: Claim): ModuleState[] {
    const { present, claims: others } = this.#services.situation(claim.request.bizName);
    const isOwn = (module: ModuleState): boolean => {
      const owner = this.#services.owners.of(module);
      if (!owner || (owner.namespace ?? claim.namespace) !== claim.namespace) return false;
      return claim.isStale || module === predecessorOf(claim, present) || moduleOf(claim, [module]) !== undefined;
    };
    return present.filter((module) => isOwn(module) && !others.some((other) => moduleOf(other, [module])));
  }

  failureOf(claim: Claim): Cause | undefined {
    return this.leftBy(claim).flatMap((module) => this.of(module).failure ?? [])[0];
  }

  begin(module: BizRef): void {
    const { uids, why } = this.#concerned(module);
    const message = `Uninstalling the module ${keyOf(module)}: ${why}.`;
    this.#services.record(module, uids, { type: "Normal", reason: "Uninstalling", message });
  }

  fail(module: BizRef, why: string): void {
    const failure = { reason: "UninstallFailed", message: `Cannot uninstall the module ${keyOf(module)}: ${why}` };
    this.of(module).failure = failure;
    this.#services.record(module, this.#concerned(module).uids, { type: "Warning", ...failure });
  }

  /** The pods that a module's removal concerns, and why it goes. */
  #concerned(module: BizRef): { uids: string[]; why: string } {
    const isIt = (one: BizRef | undefined): boolean => one !== undefined && keyOf(one) === keyOf(module);
    const leaving = [...this.leaving].filter(([, { claims }]) => claims.some((one) => this.leftBy(one).some(isIt)));
    if (leaving.length > 0)
      return { uids: leaving.flatMap(([uid, { isInApi }]) => (isInApi ? uid : [])), why: "its pod is deleted" };
    const { claims, present } = this.#services.situation(module.bizName);
    const uids = claims.map(({ uid }) => uid);
    if (claims.length === 0) return { uids, why: "no pod asks for it" };
    const isBroken = claims.some((claim) => isIt(moduleOf(claim, present)) && claim.failure);
    return { uids, why: isBroken ? "it does not work, and is installed anew" : "a pod asks for another in its place" };
  }
}
