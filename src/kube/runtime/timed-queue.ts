import { TokenBucket } from "../../async/rate-limit.ts";
import { allFinished } from "../../async/settled.ts";

export interface TimedQueueOptions {
  /** Keys in a second. May be 0 or `Infinity`. */
  rate: number;
  /** How many keys may go at once after a rest. Default: 1. */
  burst?: number;
  /** A clock in milliseconds that never steps back. Default: `performance.now`. */
  now?: () => number;
}

/** Nothing means that the key is done with. */
export type TryOutcome = { retryInMs: number } | undefined | void;

interface Item<K> {
  key: K;
  addedAt: number;
  dueAt: number;
}

/** Unique keys, each with a time at which it is due, which are served in that order and no faster than a rate. */
export class RateLimitedTimedQueue<K = string> {
  readonly #now: () => number;

  /** Also those that are being tried. */
  readonly #items = new Map<K, Item<K>>();
  /** The next to be due is last. */
  #line: Item<K>[] = [];
  #rate = 0;
  readonly #bucket: TokenBucket;

  constructor({ rate, burst = 1, now = (): number => performance.now() }: TimedQueueOptions) {
    if (!(burst >= 1)) throw new RangeError(`burst must be at least 1, not ${burst}`);
    this.#now = now;
    this.#bucket = new TokenBucket(0, burst, now());
    this.setRate(rate);
  }

  get size(): number {
    return this.#items.size;
  }

  has(key: K): boolean {
    return this.#items.has(key);
  }

  /** Gives false, and changes nothing, for a key that is there already. */
  add(key: K, delayMs = 0): boolean {
    if (this.#items.has(key)) return false;
    const now = this.#now();
    const item = { key, addedAt: now, dueAt: now + delayMs };
    this.#items.set(key, item);
    this.#enter(item);
    return true;
  }

  /** Says whether the key was there. If it is being tried, the outcome no longer counts. */
  remove(key: K): boolean {
    const item = this.#items.get(key);
    const index = item ? this.#line.indexOf(item) : -1;
    if (index >= 0) this.#line.splice(index, 1);
    return this.#items.delete(key);
  }

  clear(): void {
    this.#items.clear();
    this.#line = [];
  }

  /** At 0 nothing is served, whatever has been saved up. */
  setRate(rate: number): void {
    if (!(rate >= 0)) throw new RangeError(`rate must not be negative, as ${rate} is`);
    this.#bucket.setRate(rate, this.#now());
    this.#rate = rate;
  }

  /**
   * Calls `work` at once for each key that is due, as far as the rate allows. A key that is not due costs nothing.
   * Resolves when all have settled. A key whose `work` throws is due again at once, and the call then rejects.
   */
  async try(work: (key: K, addedAt: number) => TryOutcome | Promise<TryOutcome>): Promise<void> {
    const now = this.#now();
    const taken: Item<K>[] = [];
    for (let head; this.#rate > 0 && (head = this.#line.at(-1)) && head.dueAt <= now; this.#line.pop()) {
      if (!this.#bucket.take(now)) break;
      taken.push(head);
    }
    const attempt = async (item: Item<K>): Promise<void> => {
      let outcome: TryOutcome = { retryInMs: 0 };
      try {
        outcome = await work(item.key, item.addedAt);
      } finally {
        this.#settle(item, outcome);
      }
    };
    await allFinished(taken.map(attempt));
  }

  #settle(item: Item<K>, outcome: TryOutcome): void {
    if (this.#items.get(item.key) !== item) return;
    if (!outcome) return void this.#items.delete(item.key);
    item.dueAt = this.#now() + outcome.retryInMs;
    this.#enter(item);
  }

  /** Behind all that are due no later. */
  #enter(item: Item<K>): void {
    let [low, high] = [0, this.#line.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#line[middle]?.dueAt ?? 0) > item.dueAt) low = middle + 1;
      else high = middle;
    }
    this.#line.splice(low, 0, item);
  }
}
