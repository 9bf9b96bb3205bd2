/** What a base was told to start with, on its way to the ledger. The replica that answered may not hold the node. */

import { z } from "zod";
import { parseJson } from "../../exports/sdk.ts";
import { installLastsMs, ledgerEntry, type LedgerEntry } from "./ledger.ts";
import { keyOf } from "./module-table.ts";

/** Older bases never say that they have been through their baseline. */
const baselineMs = 30_000;
/** A message to the holder may have 16 KiB, and carries a heartbeat too. */
const maxToldBytes = 14 * 1024;

const toldBaseline = z.object({ id: z.string(), ageMs: z.number(), entries: z.array(ledgerEntry) });
const message = z.object({ baseline: toldBaseline });

export type ToldBaseline = z.output<typeof toldBaseline>;

export function readBaseline(text: string): ToldBaseline | undefined {
  return message.safeParse(parseJson(text)).data?.baseline;
}

/** One base's last baseline. */
export class Baseline {
  /** Until then the base is left to install it in its own order. */
  busyUntil = 0;
  #id = "";
  #askedAt = 0;
  #entries: LedgerEntry[] = [];
  #isRecorded = true;

  /** Takes a new one. One that it has already changes nothing. */
  set({ id, ageMs, entries }: ToldBaseline): void {
    if (id === this.#id) return;
    [this.#id, this.#askedAt, this.#entries, this.#isRecorded] = [id, performance.now() - ageMs, entries, false];
    this.busyUntil = this.#askedAt + baselineMs;
  }

  has(key: string): boolean {
    return this.#entries.some(({ name, version = "0" }) => keyOf({ bizName: name, bizVersion: version }) === key);
  }

  /** For the node's holder, until it is in our own ledger. */
  get toTell(): ToldBaseline | undefined {
    const baseline = this.#unrecorded();
    return baseline && Buffer.byteLength(JSON.stringify(baseline)) <= maxToldBytes ? baseline : undefined;
  }

  /** Gives, once, what must enter the ledger. */
  take(): LedgerEntry[] {
    const entries = this.#unrecorded()?.entries ?? [];
    this.#isRecorded = true;
    return entries;
  }

  /** Undefined also once it is too old to bring a module. */
  #unrecorded(): ToldBaseline | undefined {
    const ageMs = performance.now() - this.#askedAt;
    const isDue = !this.#isRecorded && this.#entries.length > 0 && ageMs < installLastsMs;
    return isDue ? { id: this.#id, ageMs, entries: this.#entries } : undefined;
  }
}
