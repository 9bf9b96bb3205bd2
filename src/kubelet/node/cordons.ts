import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { readReplaceable, writeFileAtomic } from "../../host/files.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { StatePlace } from "../state/state-folder.ts";

interface CordonsFile {
  version: 1;
  nodes: string[];
}

/** The nodes that were cordoned when last seen, so that one that is deleted while farlet is down comes back so. */
export class Cordons {
  readonly #state: StatePlace;
  readonly #file: string;
  readonly #log: Logger;
  readonly #names: Set<string>;
  #isSaved = true;

  constructor(state: StatePlace, log: Logger) {
    this.#state = state;
    this.#file = join(state.path, "cordons.json");
    this.#log = log;
    this.#names = new Set(readReplaceable<CordonsFile>(this.#file, 1)?.nodes);
  }

  has(name: string): boolean {
    return this.#names.has(name);
  }

  /** Never throws. What cannot be written now is written at the next call. */
  note(name: string, isCordoned: boolean): void {
    if (isCordoned !== this.has(name)) this.#isSaved = false;
    if (this.#isSaved) return;
    if (isCordoned) this.#names.add(name);
    else this.#names.delete(name);
    try {
      this.#state.require();
      writeFileAtomic(this.#file, JSON.stringify({ version: 1, nodes: [...this.#names] } satisfies CordonsFile));
      this.#isSaved = true;
    } catch (error) {
      this.#log.debug({ error: messageOf(error) }, "cannot note which nodes are cordoned");
    }
  }
}
