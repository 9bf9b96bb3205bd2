import QuickLRU from "quick-lru";
import { obtain } from "../data/obtain.ts";

/** Times are in milliseconds, by any one clock. One that steps back adds no tokens. */
export class TokenBucket {
  #perSecond: number;
  readonly #burst: number;
  #tokens: number;
  #at: number;

  /** It starts full. The rate may be `Infinity`. */
  constructor(perSecond: number, burst: number, now: number) {
    [this.#perSecond, this.#burst, this.#tokens, this.#at] = [perSecond, burst, burst, now];
  }

  setRate(perSecond: number, now: number): void {
    this.#refill(now);
    this.#perSecond = perSecond;
  }

  take(now: number): boolean {
    this.#refill(now);
    // The slack is for rounding.
    if (this.#perSecond < Infinity && this.#tokens < 1 - 1e-9) return false;
    this.#tokens = Math.max(0, this.#tokens - 1);
    return true;
  }

  #refill(now: number): void {
    if (now > this.#at)
      this.#tokens = Math.min(this.#burst, this.#tokens + ((now - this.#at) / 1000) * this.#perSecond);
    this.#at = now;
  }
}

/** Tells whether a caller may go on. Each has a bucket of its own, so that one's flood shuts out no other. */
export function limitPerCaller(perSecond: number, burst = perSecond): (caller?: string, now?: number) => boolean {
  const buckets = new QuickLRU<string, TokenBucket>({ maxSize: 2048 });
  return (caller = "", now = performance.now()) =>
    obtain(buckets, caller, () => new TokenBucket(perSecond, burst, now)).take(now);
}
