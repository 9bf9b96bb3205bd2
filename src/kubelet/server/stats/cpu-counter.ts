import type { Usage } from "../../../sdk/provider.ts";
import type { Figures } from "./figures.ts";

/** The kernel counts in ticks of 10 ms, so a rate over less than this is mostly noise. */
const shortestWindowMs = 1000;

/** The CPU time of one run of a container, or of a host, and its rate. */
export class CpuCounter {
  #nanoseconds = 0;
  #windowStart: { time: number; nanoseconds: number } | undefined;
  #nanoCores: number | undefined;

  get nanoseconds(): number {
    return this.#nanoseconds;
  }

  /** A sum over processes dips when one of them ends. The count holds then: to add the dip could count time twice. */
  add(usage: Usage): Figures {
    const { time } = usage;
    const nanoseconds = Math.max(this.#nanoseconds, usage.cpuNanoseconds);
    this.#nanoseconds = nanoseconds;
    const start = this.#windowStart;
    if (!start || time < start.time) {
      this.#windowStart = { time, nanoseconds };
    } else if (time - start.time >= shortestWindowMs) {
      this.#nanoCores = Math.round(((nanoseconds - start.nanoseconds) / (time - start.time)) * 1000);
      this.#windowStart = { time, nanoseconds };
    }
    return { ...usage, cpuNanoseconds: nanoseconds, nanoCores: this.#nanoCores };
  }
}
