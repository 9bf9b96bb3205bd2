import { appendFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { readIfExists } from "../../host/files.ts";
import { messageOf, type Logger } from "../../kube/log.ts";
import { parseJson } from "../../kube/parse-json.ts";
import type { PodFacts } from "../../provider.ts";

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
  readonly #file: string | undefined;
  readonly #log: Logger;
  readonly #generation: number;
  #young: Map<string, string>;
  #old: Map<string, string>;
  #writing = Promise.resolve();

  /** Without a folder, it lasts as long as the process. */
  constructor(folder: string | undefined, log: Logger, generation = 10_000) {
    this.#file = folder && join(folder, "ended-pods.jsonl");
    this.#log = log;
    this.#generation = generation;
    this.#young = read(this.#file);
    this.#old = read(this.#file && `${this.#file}.1`);
  }

  find(uid: string): PodFacts | undefined {
    const text = this.#young.get(uid) ?? this.#old.get(uid);
    return text === undefined ? undefined : (JSON.parse(text) as Line).facts;
  }

  /** Never rejects: a full disk must not keep a pod from being removed. */
  add(uid: string, { containers, failure }: PodFacts): Promise<void> {
    if (this.#young.has(uid)) return this.#writing;
    const ends = Object.entries(containers).map(([name, { state, lastState, restartCount }]) => {
      const end = state.running ? undefined : (state.terminated ?? lastState?.terminated);
      const last = end ? { terminated: { ...end, message: end.message?.slice(0, 200) } } : state;
      return [name, { state: last, restartCount }] as const;
    });
    const facts = { containers: Object.fromEntries(ends), failure };
    const text = JSON.stringify({ version: 1, uid, facts } satisfies Line);
    const file = this.#file;
    if (this.#young.size >= this.#generation) {
      [this.#old, this.#young] = [this.#young, new Map<string, string>()];
      if (file) this.#queue(() => rename(file, `${file}.1`));
    }
    this.#young.set(uid, text);
    // The line end comes first, so that a torn line takes no other with it.
    if (file) this.#queue(() => appendFile(file, `\n${text}`, { mode: 0o600 }));
    return this.#writing;
  }

  #queue(write: () => Promise<void>): void {
    this.#writing = this.#writing
      .then(write)
      .catch((error: unknown) => this.#log.debug({ error: messageOf(error) }, "cannot note how a pod ended"));
  }
}

function read(file: string | undefined): Map<string, string> {
  const lines = new Map<string, string>();
  for (const text of (file && readIfExists(file)?.split("\n")) || []) {
    const line = parseJson(text) as Line | null | undefined;
    if (line?.version === 1) lines.set(line.uid, text);
  }
  return lines;
}
