import { type BizRef, grouped, type ModuleState } from "../../exports/sdk.ts";

/** When a report was true: by the base's clock, and when we asked for it by ours. Each is compared with its own kind. */
export interface Moment {
  time?: number;
  askedAt?: number;
  now: number;
}

interface Entry extends Moment {
  /** Undefined once it is known to be gone. */
  module: ModuleState | undefined;
}

/** What is known for longer than this gives way to any report: the base's clock may have been set back. */
const trustedForMs = 60_000;

export function keyOf({ bizName, bizVersion }: BizRef): string {
  return `${bizName}:${bizVersion}`;
}

function isOlder(known: Entry | undefined, module: ModuleState | undefined, { time, askedAt, now }: Moment): boolean {
  if (!known || now - known.now > trustedForMs) return false;
  const [changed, before] = [module?.changeTime, known.module?.changeTime];
  if (changed !== undefined && before !== undefined && changed !== before) return changed < before;
  return (time ?? Infinity) < (known.time ?? 0) || (askedAt ?? Infinity) < (known.askedAt ?? 0);
}

/** The modules that a base has. An older report never replaces a newer one. */
export class ModuleTable {
  readonly #entries = new Map<string, Entry>();
  /** Stands for every module that it did not have. */
  #lastList: Entry | undefined;

  #byName: Map<string, ModuleState[]> | undefined;

  /** Nothing may be concluded from an absence before this. */
  get isListed(): boolean {
    return this.#lastList !== undefined;
  }

  all(): ModuleState[] {
    return [...this.#entries.values()].flatMap(({ module }) => module ?? []);
  }

  named(name: string): ModuleState[] {
    this.#byName ??= grouped(this.all(), ({ bizName }) => [bizName]);
    return this.#byName.get(name) ?? [];
  }

  takeList(modules: ModuleState[], moment: Moment): void {
    const listed = new Map(modules.map((module) => [keyOf(module), module]));
    for (const key of new Set([...this.#entries.keys(), ...listed.keys()])) this.#take(key, listed.get(key), moment);
    if (isOlder(this.#lastList, undefined, moment)) return;
    this.#lastList = { ...moment, module: undefined };
    for (const [key, entry] of this.#entries)
      if (!entry.module && !isOlder(entry, undefined, moment)) this.#entries.delete(key);
  }

  /** An operation's answer is newer than any list that was asked for before it came. */
  takeOne(ref: BizRef, module: ModuleState | undefined, { time, now }: Moment): void {
    this.#take(keyOf(ref), module, { time, askedAt: now, now });
  }

  #take(key: string, module: ModuleState | undefined, moment: Moment): void {
    this.#byName = undefined;
    if (!isOlder(this.#entries.get(key) ?? this.#lastList, module, moment))
      this.#entries.set(key, { ...moment, module });
  }
}
