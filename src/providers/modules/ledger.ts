import { z } from "zod";
import { type BizRef, parseJson } from "../../exports/sdk.ts";
import { keyOf } from "./module-table.ts";

export const ledgerAnnotation = "farlet.io/modules";

/** Without a version while the base has yet to say which one the jar holds. */
export const ledgerEntry = z.object({ name: z.string(), version: z.string().optional(), namespace: z.string() });
const stored = z.object({ version: z.literal(1), modules: z.array(ledgerEntry) });

export type LedgerEntry = z.output<typeof ledgerEntry>;

/** For this long after it was sent, an install may still bring its module. */
export const installLastsMs = 300_000;
/** One that has failed may have left a broken module, which only a list shows. */
const listedWithinMs = 30_000;

/** Undefined for a text that is damaged, or of another version. */
export function readLedger(text: string): LedgerEntry[] | undefined {
  return stored.safeParse(parseJson(text)).data?.modules;
}

function idOf({ name, version }: LedgerEntry): string {
  return version === undefined ? name : keyOf({ bizName: name, bizVersion: version });
}

interface Kept {
  entry: LedgerEntry;
  /** Until then it stays although the base does not list it. */
  awaitedUntil: number;
  /** How many installs were sent for it, if nothing else can have brought its module. */
  installs?: number;
}

/** The modules that farlet has installed on a Java base, which cannot tell them from those of others. */
export class Ledger {
  /** No farlet has kept one for this base yet. */
  readonly isNew: boolean;
  readonly #entries = new Map<string, Kept>();

  constructor(entries: LedgerEntry[] | undefined, now: number) {
    this.isNew = entries === undefined;
    for (const one of entries ?? []) this.add(one, now);
  }

  get text(): string {
    return JSON.stringify({ version: 1, modules: Array.from(this.#entries.values(), (one) => one.entry) });
  }

  namespaceOf(module: BizRef): string | undefined {
    return (this.#entries.get(keyOf(module)) ?? this.#entries.get(module.bizName))?.entry.namespace;
  }

  add({ name, version, namespace }: LedgerEntry, now: number): void {
    const added = { name, version, namespace };
    this.#entries.set(idOf(added), { entry: added, awaitedUntil: now + installLastsMs });
  }

  /** Gives what `isStored` says once the entry is in, and then counts an install as sent. */
  intend(wanted: LedgerEntry, now: number, isStored: () => boolean): boolean {
    const before = this.#entries.get(idOf(wanted));
    const kept = { entry: wanted, awaitedUntil: now + installLastsMs, installs: before ? before.installs : 0 };
    this.#entries.set(idOf(wanted), kept);
    if (!isStored()) return false;
    if (kept.installs !== undefined) kept.installs++;
    return true;
  }

  /** The base had the module already. If no earlier install of ours can have brought it, somebody else was quicker. */
  wasThere(name: string): void {
    for (const [id, one] of this.#entries) if (one.entry.name === name && one.installs === 1) this.#entries.delete(id);
  }

  /** The base has said what an install has made. */
  installed(made: LedgerEntry, now: number): void {
    this.#entries.delete(made.name);
    this.add(made, now);
  }

  failed(name: string, now: number): void {
    for (const one of this.#entries.values()) if (one.entry.name === name) one.awaitedUntil = now + listedWithinMs;
  }

  /** Names the versions that have come, and forgets what has gone: a module that others put in its place is theirs. */
  settle(present: (name: string) => BizRef[], now: number): void {
    for (const [id, one] of this.#entries) {
      const { name, version, namespace } = one.entry;
      const found = present(name).filter((module) =>
        version === undefined ? !this.#entries.has(keyOf(module)) : module.bizVersion === version,
      );
      if (found.length === 0) {
        if (one.awaitedUntil <= now) this.#entries.delete(id);
      } else if (one.installs === 0) {
        // It has come before our install was sent.
        this.#entries.delete(id);
      } else if (version === undefined) {
        this.#entries.delete(id);
        for (const { bizVersion } of found) this.add({ name, version: bizVersion, namespace }, now);
      } else one.awaitedUntil = 0;
    }
  }
}
