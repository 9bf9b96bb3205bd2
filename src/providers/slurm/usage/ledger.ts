import { join } from "node:path";
import { isOutOfRoom } from "../../../exports/host.ts";
import type { Site } from "../../../exports/pods.ts";
import { type Logger, messageOf, sleep, sumUsage, type UsageTotal } from "../../../exports/sdk.ts";
import { type Entry, foldEntries, formatEntries, isOfPod, parseEntries, type PodEntry, runOf } from "./entries.ts";

export interface LedgerServices {
  site: Pick<Site, "appendDurable" | "readIfExists" | "writeFileDurable">;
  work: { path: string; check(): Promise<void> };
  log: Logger;
  signal: AbortSignal;
}

/** The pods that end within this time share a write. */
const batchMs = 1000;
/** So do those that are removed within this, before their batch is due. */
const hurriedBatchMs = 100;
const leastToFold = 1000;

function ledgerIn(workFolder: string): string {
  return join(workFolder, "usage.jsonl");
}

/** It may be read at any time, since the file is only added to, or replaced whole. */
export async function readLedger(site: Pick<Site, "readIfExists">, workFolder: string): Promise<Entry[]> {
  const path = ledgerIn(workFolder);
  return parseEntries((await site.readIfExists(path)) ?? "", path);
}

/**
 * Counts each pod once, whenever farlet is killed. The pod's folder has its figures, and is removed only after its
 * entry is on disk. The entry names the pod for as long as the folder is there, so a later farlet adds no second.
 */
export class Ledger {
  readonly #services: LedgerServices;
  readonly #path: string;
  /** By `runOf`, the entries that are not yet folded. */
  readonly #runs = new Map<string, PodEntry>();
  readonly #unwritten = new Set<PodEntry>();
  /** By namespace, of what is on disk, so that no restart makes it fall. */
  readonly #totals: Map<string, UsageTotal>;
  #hasFolder: (uid: string) => boolean = () => true;
  #foldAt = leastToFold;
  #writing: Promise<void> | undefined;
  #hurrying: Promise<void> | undefined;
  #isKeeping = false;

  private constructor(services: LedgerServices, entries: Entry[]) {
    this.#services = services;
    this.#path = ledgerIn(services.work.path);
    this.#totals = sumUsage(entries);
    for (const entry of entries.filter(isOfPod)) this.#runs.set(runOf(entry), entry);
  }

  static async open(services: LedgerServices): Promise<Ledger> {
    const entries = await readLedger(services.site, services.work.path);
    // Under an absent mount it would seem to be empty.
    await services.work.check();
    return new Ledger(services, entries);
  }

  /** From now on, the entries of pods that have no folder may be folded. */
  retain(hasFolder: (uid: string) => boolean): void {
    this.#hasFolder = hasFolder;
  }

  totals(): UsageTotal[] {
    return [...this.#totals.values()];
  }

  /** Gives the entry that counts, which is the first for that run. */
  add(entry: PodEntry): PodEntry {
    const earlier = this.#runs.get(runOf(entry));
    if (earlier) return earlier;
    this.#runs.set(runOf(entry), entry);
    this.#unwritten.add(entry);
    if (!this.#isKeeping) void this.#keepWriting();
    return entry;
  }

  /** Call it before the pod's folder is removed. A full disk does not hold that up, since it may be what frees some. */
  async secure(uid: string): Promise<void> {
    const own = [...this.#unwritten].filter((entry) => entry.uid === uid);
    if (own.length > 0) await (this.#hurrying ??= sleep(hurriedBatchMs).then(() => (this.#hurrying = undefined)));
    try {
      while (own.some((entry) => this.#unwritten.has(entry))) await this.#write();
    } catch (error) {
      if (!isOutOfRoom(error)) throw error;
    }
  }

  async #keepWriting(): Promise<void> {
    const { signal, log } = this.#services;
    this.#isKeeping = true;
    let told = "";
    while (this.#unwritten.size > 0) {
      await sleep(batchMs, signal);
      if (signal.aborted) break;
      const failure = await this.#write().then(() => "", messageOf);
      if (failure && failure !== told && !signal.aborted) log.warn({ error: failure }, "cannot record pods' usage yet");
      told = failure;
    }
    this.#isKeeping = false;
  }

  /** Calls that overlap share one write. */
  #write(): Promise<void> {
    return (this.#writing ??= this.#append().finally(() => (this.#writing = undefined)));
  }

  async #append(): Promise<void> {
    const { site, log } = this.#services;
    const batch = [...this.#unwritten];
    if (batch.length === 0) return;
    await site.appendDurable(this.#path, formatEntries(batch));
    for (const entry of batch) this.#unwritten.delete(entry);
    sumUsage(batch, undefined, this.#totals);
    if (this.#runs.size < this.#foldAt) return;
    await this.#fold().catch((error: unknown) => log.info({ error: messageOf(error) }, "cannot shorten the ledger"));
    this.#foldAt = Math.max(leastToFold, 2 * this.#runs.size);
  }

  /** It runs only after a write that worked, so the file has no entry that will be written again. */
  async #fold(): Promise<void> {
    const { site, work } = this.#services;
    const entries = await readLedger(site, work.path);
    if (entries.length === 0) throw new Error(`${this.#path} has gone`);
    const gone = entries.filter(isOfPod).filter(({ uid }) => !this.#hasFolder(uid));
    await site.writeFileDurable(this.#path, formatEntries(foldEntries(entries, this.#hasFolder, Date.now())));
    for (const entry of gone) this.#runs.delete(runOf(entry));
  }
}
