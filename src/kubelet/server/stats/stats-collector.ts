import { withDeadline } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { timestamp } from "../../../kube/api/time.ts";
import { HttpError } from "../http-error.ts";
import type { ServedNode } from "../served-node.ts";
import type { NodeStats } from "./figures.ts";
import { UsageHistory } from "./usage-history.ts";

/** metrics-server gives up after 10 s, and should hear the reason before that. */
export const statsDeadlineMs = 8000;

/** Measures one node when it is scraped, and at no other time. */
export class StatsCollector {
  readonly #node: ServedNode;
  readonly #signal: AbortSignal;
  readonly #startTime: string;
  readonly #history = new UsageHistory();
  #underWay: Promise<NodeStats> | undefined;

  /** The signal is the node's and not a caller's: one scraper that goes must not fail the others. */
  constructor(node: ServedNode, startMs: number, signal: AbortSignal) {
    this.#node = node;
    this.#signal = signal;
    this.#startTime = timestamp(startMs);
  }

  /** Scrapes that overlap share one call of the provider. */
  collect(): Promise<NodeStats> {
    return (this.#underWay ??= this.#measure().finally(() => (this.#underWay = undefined)));
  }

  async #measure(): Promise<NodeStats> {
    const node = this.#node;
    const identity = { name: node.name, startTime: this.#startTime };
    if (!node.streams.stats) return { ...identity, figures: undefined, pods: [] };
    const running = node.pods().filter((pod) => node.isRunning(pod));
    const usage = await withDeadline(statsDeadlineMs, this.#signal, (signal) =>
      node.streams.stats?.(node.name, running, signal),
    ).catch((error: unknown) => {
      throw new HttpError(500, `provider ${node.providerType} gave no stats: ${messageOf(error)}`);
    });
    return { ...identity, ...this.#history.add(usage, running, node.pods()) };
  }
}
