import Queue from "yocto-queue";
import type { Call } from "./call.ts";

export type Priority = "heartbeat" | "normal" | "event";

export interface Limits {
  /** Heartbeats have places of their own, so that they wait behind nothing else. */
  heartbeat: number;
  /** The places that all other calls share. */
  normal: number;
  /** How many of those events may take, and only while the others have at most half. */
  event: number;
}

const maxWaiting = 100_000;
const priorities = ["heartbeat", "normal", "event"] as const;

interface Waiter {
  admit: (() => void) | undefined;
}

/** Bounds the requests in flight, and admits those that wait in order of priority and then of arrival. */
export class Limiter {
  readonly #limits: Limits;
  readonly #inFlight = { heartbeat: 0, normal: 0, event: 0 };
  readonly #waiting = { heartbeat: new Queue<Waiter>(), normal: new Queue<Waiter>(), event: new Queue<Waiter>() };

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** Takes a place, with no promise if one is free. Unless it fails, the caller must `leave`. */
  enter(priority: Priority, call: Call): Promise<void> | undefined {
    if (this.#hasRoom(priority)) {
      this.#inFlight[priority]++;
      return undefined;
    }
    const line = this.#waiting[priority];
    if (line.size >= maxWaiting) throw new Error(`${maxWaiting} requests are already waiting for the API server`);
    return call.step((admit) => {
      const waiter: Waiter = { admit };
      line.enqueue(waiter);
      return () => (waiter.admit = undefined);
    });
  }

  leave(priority: Priority): void {
    this.#inFlight[priority]--;
    for (const next of priorities) {
      while (this.#waiting[next].size > 0 && this.#hasRoom(next)) {
        const admit = this.#waiting[next].dequeue()?.admit;
        if (!admit) continue;
        this.#inFlight[next]++;
        admit();
      }
    }
  }

  #hasRoom(priority: Priority): boolean {
    const { heartbeat, normal, event } = this.#inFlight;
    if (priority === "heartbeat") return heartbeat < this.#limits.heartbeat;
    if (normal + event >= this.#limits.normal) return false;
    return priority === "normal" || (event < this.#limits.event && normal <= this.#limits.normal / 2);
  }
}
