export interface GatedConnection {
  pause(): void;
  resume(): void;
  /** Sends something that the caller ignores and does not answer. */
  probe(): void;
}

const probeIntervalMs = 1_000;

/**
 * Stops reading a connection while any of its channels is full, since neither protocol has flow control of its own.
 * A close then waits unseen behind the unread input, so the gate probes: writing to a caller that has gone fails.
 */
export class InputGate {
  readonly #connection: GatedConnection;
  readonly #full = new Set<object>();
  #probing: NodeJS.Timeout | undefined;

  constructor(connection: GatedConnection) {
    this.#connection = connection;
  }

  hold(channel: object): void {
    this.#full.add(channel);
    if (this.#probing) return;
    this.#probing = setInterval(() => this.#connection.probe(), probeIntervalMs);
    this.#connection.pause();
  }

  release(channel: object): void {
    if (!this.#full.delete(channel) || this.#full.size > 0) return;
    clearInterval(this.#probing);
    this.#probing = undefined;
    this.#connection.resume();
  }
}
