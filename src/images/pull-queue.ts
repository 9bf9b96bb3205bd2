import { createHash } from "node:crypto";
import { childController, onAbort } from "../async/abort.ts";
import type { ImageRecord } from "./image-record.ts";
import type { Source } from "./pull-image.ts";

export interface PullResult {
  image: ImageRecord;
  /** When the pull left the queue, by `performance.now()`. */
  startedAt: number;
}

export interface PullQueueOptions {
  parallel: number;
  deadlineMs: number;
  signal: AbortSignal;
  pull(source: Source, signal: AbortSignal): Promise<ImageRecord>;
}

interface Pull {
  key: string;
  source: Source;
  controller: AbortController;
  waiters: Set<{ resolve(result: PullResult): void; reject(error: unknown): void }>;
}

/** A registry that has no pull under way need not wait for those of others, which may have stalled. */
const mostExtraPulls = 8;

/** Runs a few pulls at a time. Those who want the same reference with the same logins share one. */
export class PullQueue {
  readonly #options: PullQueueOptions;
  /** The pulls that can be joined, in the order of their arrival. */
  readonly #wanted = new Map<string, Pull>();
  readonly #running = new Set<Pull>();

  constructor(options: PullQueueOptions) {
    this.#options = options;
  }

  /** Rejects when `signal` aborts, and the pull ends with its last waiter. */
  pull(source: Source, signal: AbortSignal): Promise<PullResult> {
    signal.throwIfAborted();
    const key = createHash("sha256")
      .update(JSON.stringify([source.reference.name, source.logins]))
      .digest("hex");
    const pull = this.#wanted.get(key) ?? {
      key,
      source,
      controller: childController(this.#options.signal),
      waiters: new Set(),
    };
    this.#wanted.set(key, pull);
    let unfollow: () => void;
    return new Promise<PullResult>((resolve, reject) => {
      const waiter = { resolve, reject };
      pull.waiters.add(waiter);
      unfollow = onAbort(signal, () => {
        pull.waiters.delete(waiter);
        if (pull.waiters.size === 0) this.#end(pull);
        reject(signal.reason);
      });
      this.#advance();
    }).finally(() => unfollow());
  }

  #advance(): void {
    const { parallel } = this.#options;
    for (const pull of this.#wanted.values()) {
      if (this.#running.size >= parallel + mostExtraPulls) return;
      const { registry } = pull.source.reference;
      const isFirst = ![...this.#running].some(({ source }) => source.reference.registry === registry);
      if (!this.#running.has(pull) && (this.#running.size < parallel || isFirst)) void this.#run(pull);
    }
  }

  async #run(pull: Pull): Promise<void> {
    this.#running.add(pull);
    const { deadlineMs } = this.#options;
    const timer = setTimeout(
      () => pull.controller.abort(new Error(`the pull did not end within ${deadlineMs / 1000} s`)),
      deadlineMs,
    );
    const startedAt = performance.now();
    try {
      const image = await this.#options.pull(pull.source, pull.controller.signal);
      for (const waiter of pull.waiters) waiter.resolve({ image, startedAt });
    } catch (error) {
      for (const waiter of pull.waiters) waiter.reject(error);
    }
    clearTimeout(timer);
    this.#end(pull);
    this.#running.delete(pull);
    this.#advance();
  }

  #end(pull: Pull): void {
    if (this.#wanted.get(pull.key) === pull) this.#wanted.delete(pull.key);
    pull.controller.abort();
  }
}
