import { appendFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { parseJson } from "../../data/parse-json.ts";
import { readIfExists } from "../../host/files.ts";
import type { PodFacts } from "../../sdk/provider.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { StatePlace } from "../state/state-folder.ts";

interface Line {
  version: 1;
  uid: string;
  facts: PodFacts;
}

/**
 * How the last pods ended whose workloads have been removed. A restore of etcd can bring such a pod back as one that
 * has never run, and then this is all that says otherwise. It keeps between `generation` and twice as many.
 */
export class EndedPods {
  readonly #state: StatePlace;
  readonly #file: string;
  readonly #log: Logger;
  readonly #generation: number;
  #young: Map<string, string>;
  #old: Map<string, string>;
  #unwritten: string[] = [];
  #writing = Promise.resolve();

  constructor(state: StatePlace, log: Logger, generation = 10_000) {
    this.#state = state;
    this.#file = join(state.path, "ended-pods.jsonl");
    this.#log = log;
    this.#generation = generation;
    this.#young = read(this.#file);
    this.#old = read(`${this.#file}.1`);
  }

  find(uid: string): PodFacts | undefined {
    const text = this.#young.get(uid) ?? this.#old.get(uid);
    return text === undefined ? undefined : (JSON.parse(text) as Line).facts;
  }

  /** Never rejects: a full disk must not keep a pod from being removed. What is not written goes with the next call. */
  add(uid: string, { containers, failure }: PodFacts): Promise<void> {
    if (!this.#young.has(uid)) {
      const ends = Object.entries(containers).map(([name, { state, lastState, restartCount }]) => {
        const end = state.running ? undefined : (state.terminated ?? lastState?.terminated);
        // A container's message is the pod's own output, and must not outlast the pod.
        return [name, { state: end ? { terminated: { ...end, message: undefined } } : state, restartCount }] as const;
      });
      const facts = { containers: Object.fromEntries(ends), failure };
      this.#note(uid, JSON.stringify({ version: 1, uid, facts } satisfies Line));
    }
    this.#queue(() => this.#flush());
    return this.#writing;
  }

  #note(uid: string, text: string): void {
    if (this.#young.size >= this.#generation) {
      [this.#old, this.#young] = [this.#young, new Map<string, string>()];
      this.#unwritten = this.#unwritten.slice(-this.#generation);
      this.#queue(() => rename(this.#file, `${this.#file}.1`));
    }
    this.#young.set(uid, text);
    this.#unwritten.push(text);
  }

  /** One write serves all the pods that were removed during the last. */
  async #flush(): Promise<void> {
    if (this.#unwritten.length === 0) return;
    this.#state.require();
    const lines = this.#unwritten.splice(0);
    try {
      // The line end comes first, so that a torn line takes no other with it.
      await appendFile(this.#file, `\n${lines.join("\n")}`, { mode: 0o600 });
    } catch (error) {
      this.#unwritten = [...lines, ...this.#unwritten];
      throw error;
    }
  }

  #queue(write: () => Promise<void>): void {
    this.#writing = this.#writing
      .then(write)
      .catch((error: unknown) => this.#log.debug({ error: messageOf(error) }, "cannot note how a pod ended"));
  }
}

function read(file: string): Map<string, string> {
  const lines = new Map<string, string>();
  for (const text of readIfExists(file)?.split("\n") ?? []) {
    const line = parseJson(text) as Line | null | undefined;
    if (line?.version === 1) lines.set(line.uid, text);
  }
  return lines;
}
