import { childController, onAbort } from "../async/abort.ts";
import { Daemon, type DaemonSpec } from "./daemon.ts";

/** Daemons that are started and stopped together. Meanwhile each can be stopped, and started again. */
export class DaemonGroup {
  /** Resolves when the first daemon dies that was not stopped. */
  readonly failure: Promise<Error>;
  readonly #daemons = new Map<string, Daemon>();
  readonly #closed = childController();
  #fail: (error: Error) => void = () => {};

  constructor() {
    this.failure = new Promise((resolve) => (this.#fail = resolve));
  }

  async stop(key: string): Promise<void> {
    await this.#daemons.get(key)?.stop();
  }

  pidOf(key: string): number | undefined {
    return this.#daemons.get(key)?.pid;
  }

  protected get areAllRunning(): boolean {
    return [...this.#daemons.values()].every(({ hasEnded }) => !hasEnded);
  }

  /** `steps` starts the daemons. This rejects as soon as one dies or the signal aborts, and the caller must then `close`. */
  protected async startUp(signal: AbortSignal | undefined, steps: () => Promise<void>): Promise<void> {
    signal?.throwIfAborted();
    const unfollow = onAbort(signal, () => this.#closed.abort(signal?.reason));
    const death = await Promise.race([steps(), this.failure]).finally(unfollow);
    if (death) throw death;
  }

  /** Starts a daemon unless it runs, and resolves once it is ready. */
  protected async run(key: string, spec: DaemonSpec): Promise<void> {
    this.#closed.signal.throwIfAborted();
    let daemon = this.#daemons.get(key);
    if (!daemon || daemon.hasEnded) this.#daemons.set(key, (daemon = new Daemon(spec, this.#fail)));
    await daemon.ready(this.#closed.signal);
  }

  /** Stops each stage in turn, and then all others. From now on a start fails with `reason`. */
  protected async close(reason: string, stages: string[][]): Promise<void> {
    this.#closed.abort(new Error(reason));
    for (const stage of [...stages, [...this.#daemons.keys()]]) await Promise.all(stage.map((key) => this.stop(key)));
  }
}
