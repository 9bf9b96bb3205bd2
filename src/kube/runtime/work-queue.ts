import Queue from "yocto-queue";
import { untilAborted } from "../../async/abort.ts";
import { type Backoff, backoffMs, longestTimerMs } from "../../async/time.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import type { Logger } from "../../telemetry/log.ts";
import { measured, runningQueues, secondsSince } from "../../telemetry/measurements.ts";

export interface WorkQueueOptions<K> {
  /** Labels its metrics. Queues of one kind share it. */
  name?: string;
  /** How many keys may run at once. May be `Infinity`. */
  concurrency: number;
  backoff: Backoff;
  /** Must be safe to repeat. A throw is retried with back-off, for ever. The signal aborts when the queue stops. */
  work: (key: K, signal: AbortSignal) => Promise<{ againInMs: number } | void>;
  onError?: (key: K, error: unknown, failures: number) => void;
}

/** A set of keys that need work, served in order. A key never runs twice at once. */
export class WorkQueue<K> {
  readonly #options: WorkQueueOptions<K>;
  /** Keys that are owed a run. Those that are not running also stand in `#line`. */
  readonly #wanted = new Set<K>();
  readonly #line = new Queue<K>();
  readonly #running = new Set<K>();
  readonly #delayed = new Map<K, { dueAt: number; timer: NodeJS.Timeout }>();
  readonly #failures = new Map<K, number>();
  /** Each worker has its own signal, so that listeners do not pile up on one. */
  readonly #workers: AbortController[] = [];
  readonly #idleWorkers: AbortController[] = [];
  #signal: AbortSignal | undefined;
  #dispatchPending = false;
  #onDrained: (() => void) | undefined;

  constructor(options: WorkQueueOptions<K>) {
    if (!(options.concurrency >= 1)) throw new RangeError(`concurrency must be at least 1, not ${options.concurrency}`);
    this.#options = options;
  }

  get name(): string {
    return this.#options.name ?? "other";
  }

  get depth(): number {
    return this.#wanted.size;
  }

  /** Runs the key soon, skipping any delay, and never within this call. A running key runs once more afterwards. */
  add(key: K): void {
    if (this.#signal?.aborted || this.#wanted.has(key)) return;
    this.#cancelDelay(key);
    this.#wanted.add(key);
    if (this.#running.has(key)) return;
    this.#line.enqueue(key);
    if (this.#dispatchPending) return;
    this.#dispatchPending = true;
    queueMicrotask(() => {
      this.#dispatchPending = false;
      this.#dispatch();
    });
  }

  /** Runs the key after the time, unless it is due sooner. */
  addAfter(key: K, ms: number): void {
    if (ms <= 0) return this.add(key);
    if (this.#signal?.aborted || this.#wanted.has(key)) return;
    const dueAt = performance.now() + ms;
    if ((this.#delayed.get(key)?.dueAt ?? Infinity) <= dueAt) return;
    this.#cancelDelay(key);
    this.#delayed.set(key, { dueAt, timer: setTimeout(() => this.add(key), Math.min(ms, longestTimerMs)) });
  }

  /** Drops the key's pending delay and its count of failures. */
  forget(key: K): void {
    this.#cancelDelay(key);
    this.#failures.delete(key);
  }

  /** Works until the signal aborts, and resolves once the work in flight has settled. Call it once. */
  async run(signal: AbortSignal): Promise<void> {
    if (this.#signal) throw new Error("a work queue runs only once");
    this.#signal = signal;
    this.#dispatch();
    runningQueues.add(this);
    await untilAborted(signal);
    runningQueues.delete(this);
    for (const key of this.#delayed.keys()) this.#cancelDelay(key);
    for (const worker of this.#workers) worker.abort(signal.reason);
    if (this.#running.size > 0) await new Promise<void>((resolve) => (this.#onDrained = resolve));
  }

  #cancelDelay(key: K): void {
    clearTimeout(this.#delayed.get(key)?.timer);
    this.#delayed.delete(key);
  }

  #dispatch(): void {
    while (this.#signal?.aborted === false && this.#line.size > 0 && this.#running.size < this.#options.concurrency) {
      void this.#process(this.#line.dequeue() as K);
    }
  }

  async #process(key: K): Promise<void> {
    this.#wanted.delete(key);
    this.#running.add(key);
    const worker = this.#idleWorkers.pop() ?? this.#newWorker();
    const began = performance.now();
    let failed = false;
    try {
      const outcome = await this.#work(key, worker.signal);
      this.#failures.delete(key);
      if (outcome) this.addAfter(key, outcome.againInMs);
    } catch (error) {
      failed = !this.#signal?.aborted;
      if (failed) this.#retry(key, error);
    }
    measured("queueRun", { queue: this.name, seconds: secondsSince(began), failed });
    this.#idleWorkers.push(worker);
    this.#running.delete(key);
    if (this.#running.size === 0) this.#onDrained?.();
    if (!this.#wanted.has(key)) return this.#dispatch();
    this.#line.enqueue(key);
    // A key that keeps asking for itself must not keep timers and I/O from running.
    setImmediate(() => this.#dispatch());
  }

  /** Turns a synchronous throw into a rejection, so that `#dispatch` never recurses. */
  async #work(key: K, signal: AbortSignal): Promise<{ againInMs: number } | void> {
    return this.#options.work(key, signal);
  }

  #newWorker(): AbortController {
    const worker = new AbortController();
    this.#workers.push(worker);
    return worker;
  }

  #retry(key: K, error: unknown): void {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    this.addAfter(key, backoffMs(this.#options.backoff, failures));
    // If this throws there is nobody left to tell, and the retry stands.
    ignoringErrors(() => this.#options.onError?.(key, error, failures));
  }
}

/** For `onError`: a failure or two are ordinary, and one that lasts is worth one warning. */
export function logRetry(log: Logger, fields: object, message: string, error: unknown, failures: number): void {
  log[failures === 3 ? "warn" : "debug"]({ ...fields, error: messageOf(error) }, message);
}
