import { Changes, inSeconds } from "../async/changes.ts";
import { sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import type { Logger } from "../telemetry/log.ts";

/** The node's routes change without a word. */
const reviewSeconds = 30;
const retrySeconds = 2;
/** Changes that come together share one pass. */
const gatherMs = 50;

/** How long a gateway that stops tries to say so. */
export const farewellMs = 3000;

/** Has a gateway look over its node after each change, and now and then. */
export class Reviews {
  readonly #changes = new Changes();
  #isDue = false;

  readonly ask = (): void => {
    this.#isDue = true;
    this.#changes.notify();
  };

  async run(review: () => Promise<void>, log: Logger, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#isDue = false;
      const failure = await review().then(() => undefined, messageOf);
      if (failure && !signal.aborted) log.warn({ error: failure }, "cannot bring the gateway up to date");
      await this.#changes.until(() => this.#isDue, inSeconds(failure ? retrySeconds : reviewSeconds), signal);
      await sleep(gatherMs, signal);
    }
  }
}
