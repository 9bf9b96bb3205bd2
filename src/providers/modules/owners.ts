import type { BizRef, ModuleState } from "../../exports/sdk.ts";
import { hasOurVersion, versionThatRan, type Claim } from "./claim.ts";
import type { KeptLedger } from "./ledger-store.ts";
import type { LedgerEntry } from "./ledger.ts";
import { keyOf, type ModuleTable } from "./module-table.ts";
import { seniorFirst, type OwnerOf } from "./ownership.ts";

export interface OwnerServices {
  /** Every module on the base is ours to remove. */
  ownsBase: boolean;
  /** Such a base needs no ledger: its versions are farlet's own, and differ between namespaces. */
  isNodeBase(): boolean;
  /** Gives, once, what the base was lately told to start with. */
  takeBaseline(): LedgerEntry[];
  /** Called once for each module that is not ours. */
  leftAlone(module: BizRef): void;
}

/** Knows which modules of one base farlet has installed, and for which namespace. */
export class Owners {
  /** Set before the base's first list. */
  kept: KeptLedger | undefined;
  readonly #services: OwnerServices;
  #foreign = new Set<string>();

  constructor(services: OwnerServices) {
    this.#services = services;
  }

  of(module: BizRef): ReturnType<OwnerOf> {
    const namespace = this.kept?.ledger.namespaceOf(module);
    if (namespace !== undefined) return { namespace };
    return this.#services.ownsBase || (this.#services.isNodeBase() && hasOurVersion(module)) ? {} : undefined;
  }

  /** Release 0.1.0 and Koupleless's controller kept no ledger. What their pods have run is ours. */
  adopt(present: ModuleState[], claims: Claim[]): void {
    if (!this.kept?.ledger.isNew) return;
    const ranked = claims.toSorted(seniorFirst);
    for (const module of present) {
      const ran = (claim: Claim): boolean =>
        claim.request.bizName === module.bizName && versionThatRan(claim) === module.bizVersion;
      const claim = ranked.find(ran);
      if (claim) this.installed(module, claim);
    }
  }

  /** Whether the claim's install may be sent, which it may once a crash cannot make us forget it. */
  intend({ request, version, namespace }: Claim, onStored: () => void): boolean {
    if (this.#services.isNodeBase()) return true;
    const { kept } = this;
    const entry = { name: request.bizName, version, namespace };
    return kept?.ledger.intend(entry, performance.now(), () => kept.store(onStored)) ?? false;
  }

  installed({ bizName: name, bizVersion: version }: BizRef, { namespace }: Claim): void {
    if (this.#services.isNodeBase()) return;
    this.kept?.ledger.installed({ name, version, namespace }, performance.now());
  }

  wasThere(name: string): void {
    this.kept?.ledger.wasThere(name);
  }

  failed(name: string): void {
    this.kept?.ledger.failed(name, performance.now());
  }

  /** Brings the ledger up to date with what the base has. */
  settle(table: ModuleTable, onStored: () => void): void {
    if (this.kept && !this.#services.isNodeBase()) {
      const { ledger } = this.kept;
      const now = performance.now();
      for (const entry of this.#services.takeBaseline()) ledger.add(entry, now);
      ledger.settle((name) => table.named(name), now);
      this.kept.store(onStored);
    }
    const foreign = table.all().filter((module) => !this.of(module));
    for (const module of foreign) if (!this.#foreign.has(keyOf(module))) this.#services.leftAlone(module);
    this.#foreign = new Set(foreign.map(keyOf));
  }
}
