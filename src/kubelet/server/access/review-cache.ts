import type { Resource } from "../../../kube/api/resources.ts";
import type { KubeObject } from "../../../kube/api/types.ts";
import { HttpError } from "../http-error.ts";

/** Has the API server fill in a review. */
export type Reviewer = <T extends KubeObject>(kind: Resource<T>, review: NoInfer<T>) => Promise<T>;

export interface ReviewCacheOptions<T> {
  /** The least recently used answer makes room. */
  size: number;
  /** Reviews under way. One more is refused, so that callers cannot flood the API server through this port. */
  pending: number;
  lifetimeMs(answer: T): number;
  now?: () => number;
}

/** Keeps the API server's answers for a while. Callers with one question share a review; a failed one is not kept. */
export class ReviewCache<T> {
  readonly #options: ReviewCacheOptions<T>;
  readonly #answers = new Map<string, { answer: T; untilMs: number }>();
  readonly #pending = new Map<string, Promise<T>>();

  constructor(options: ReviewCacheOptions<T>) {
    this.#options = options;
  }

  async get(key: string, review: () => Promise<T>): Promise<T> {
    const { size, pending, now = () => performance.now() } = this.#options;
    const kept = this.#answers.get(key);
    this.#answers.delete(key);
    if (kept && now() < kept.untilMs) {
      this.#answers.set(key, kept);
      return kept.answer;
    }
    const shared = this.#pending.get(key);
    if (shared) return shared;
    if (this.#pending.size >= pending) {
      throw new HttpError(429, "too many callers are being checked: try again", { "Retry-After": "1" });
    }
    try {
      const started = review();
      this.#pending.set(key, started);
      const answer = await started;
      const [oldest] = this.#answers.keys();
      if (oldest !== undefined && this.#answers.size >= size) this.#answers.delete(oldest);
      this.#answers.set(key, { answer, untilMs: now() + this.#options.lifetimeMs(answer) });
      return answer;
    } finally {
      this.#pending.delete(key);
    }
  }
}
