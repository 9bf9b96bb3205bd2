import type { Progress } from "./progress.ts";

export interface Output {
  write(text: string): unknown;
  isTTY?: boolean;
  columns?: number;
}

const spinner = "|/-\\";
const frameMs = 200;
const reminderMs = 5000;
const eraseLine = "\r\x1b[K";

/** Shows steps as they go: on a terminal in one live line, elsewhere with a line every few seconds. */
export class ProgressDisplay {
  readonly #output: Output;
  readonly #live: boolean;
  readonly #now: () => number;
  #step: { message: string; detail: string; startedAt: number; timer: NodeJS.Timeout } | undefined;

  constructor(output: Output, env: NodeJS.ProcessEnv, now: () => number = Date.now) {
    this.#output = output;
    this.#live = output.isTTY === true && env.TERM !== "dumb";
    this.#now = now;
  }

  readonly progress: Progress = (message, kind) => {
    if (kind === "step") this.#begin(message);
    else if (kind === "notice") this.#line(message);
    else if (this.#step) this.#step.detail = `${message}, `;
  };

  /** Ends the present step, and prints the text. */
  say(text: string): void {
    this.endStep();
    this.#line(text);
  }

  endStep(): void {
    if (!this.#step) return;
    clearInterval(this.#step.timer);
    if (this.#live) this.#line(`${this.#step.message} (${this.#seconds().toFixed(1)} s)`);
    this.#step = undefined;
  }

  #begin(message: string): void {
    this.endStep();
    const timer = setInterval(() => this.#tick(), this.#live ? frameMs : reminderMs).unref();
    this.#step = { message, detail: "", startedAt: this.#now(), timer };
    if (this.#live) this.#tick();
    else this.#line(`${message} ...`);
  }

  #tick(): void {
    if (!this.#step) return;
    const seconds = this.#seconds();
    const state = `(${this.#step.detail}${Math.floor(seconds)} s)`;
    if (!this.#live) return this.#line(`  still at it ${state}`);
    const frame = spinner.charAt(Math.floor((seconds * 1000) / frameMs) % spinner.length);
    // A line that wraps could not be erased.
    const width = (this.#output.columns || 80) - 1;
    this.#output.write(eraseLine + `${frame} ${this.#step.message} ${state}`.slice(0, width));
  }

  #seconds(): number {
    return (this.#now() - (this.#step?.startedAt ?? 0)) / 1000;
  }

  #line(text: string): void {
    this.#output.write(`${this.#live ? eraseLine : ""}${text}\n`);
  }
}
