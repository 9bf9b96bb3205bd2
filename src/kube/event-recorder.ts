import { randomBytes } from "node:crypto";
import { untilAborted } from "./abort.ts";
import type { KubeClient } from "./client.ts";
import { ApiError, isConflict, isNotFound } from "./errors.ts";
import { FailureLog } from "./failure-log.ts";
import { Fifo } from "./fifo.ts";
import { type Logger, messageOf } from "./log.ts";
import { measured } from "./measurements.ts";
import { isDnsSubdomain } from "./names.ts";
import { limitPerCaller } from "./rate-limit.ts";
import { RecentMap } from "./recent-map.ts";
import { events } from "./resources.ts";
import { backoffMs, sleep, timestamp } from "./time.ts";
import type { Event, ObjectReference } from "./types.ts";

export interface EventRecorderOptions {
  component: string;
  log: Logger;
  /** The wall clock, in milliseconds. */
  now?: () => number;
}

export interface EventInput {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  /** The node that reports. */
  host?: string;
}

/** All the repeats of one event, which share one Event object. */
interface Series extends EventInput {
  object: ObjectReference;
  name: string;
  firstAt: number;
  lastAt: number;
  count: number;
  created: boolean;
  /** It waits in the queue or is being written. */
  busy: boolean;
  /** A repeat came that no write has covered. */
  dirty: boolean;
}

const maxQueued = 1000;
const maxRemembered = 4096;
const maxMessageBytes = 1024;
const maxWriters = 2;
const maxAttempts = 3;
const flushMs = 1000;
/** As in client-go: for each object and type, 25 writes at once and then one every five minutes. */
const burst = 25;
const refillMs = 300_000;

// These keep apart the names that are made in one millisecond.
const processMark = randomBytes(2).toString("hex");
let sequence = 0;

/** Writes core/v1 Events, on a best-effort basis: under load or in an outage it drops them rather than grow or block. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #options: EventRecorderOptions;
  readonly #failureLog: FailureLog;
  readonly #series = new RecentMap<Series>(maxRemembered);
  readonly #mayWrite = limitPerCaller(1000 / refillMs, burst);
  readonly #queue = new Fifo<Series>();
  readonly #stop = new AbortController();
  #started = false;
  #writers = 0;
  #dropped = 0;
  #onIdle: (() => void) | undefined;

  constructor(client: KubeClient, options: EventRecorderOptions) {
    this.#client = client;
    this.#options = options;
    this.#failureLog = new FailureLog(client, options.log, "write events");
  }

  /** Never throws or blocks. A repeat that is not written is still counted by the next that is. */
  record(object: ObjectReference, input: EventInput): void {
    if (this.#stop.signal.aborted) return;
    const now = (this.#options.now ?? Date.now)();
    const { type, reason, host } = input;
    const message = cut(String(input.message));
    const subject = [host, object.kind, object.namespace, object.name, object.uid, type].join("\0");
    const series = this.#series.obtain([subject, object.fieldPath, reason, message].join("\0"), () => {
      const state = { firstAt: now, lastAt: now, count: 0, created: false, busy: false, dirty: false };
      return { type, reason, message, host, object: { ...object }, name: eventName(object, now), ...state };
    });
    series.count++;
    series.lastAt = now;
    if (series.dirty) return;
    if (this.#queue.size >= maxQueued) return this.#shed();
    if (!this.#mayWrite(subject, now)) return;
    series.dirty = true;
    if (series.busy) return;
    series.busy = true;
    this.#queue.push(series);
    this.#startWriters();
  }

  /** Writes until the signal aborts, and then for one second more at most. Never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    this.#started = true;
    this.#startWriters();
    await untilAborted(signal);
    const timer = setTimeout(() => this.#stop.abort(), flushMs);
    if (this.#writers > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    clearTimeout(timer);
    this.#stop.abort();
    this.#failureLog.close();
  }

  #shed(): void {
    measured("eventDropped", {});
    if (this.#dropped++ === 0) this.#options.log.warn({}, "events come faster than they can be written; dropping some");
  }

  #startWriters(): void {
    while (this.#started && this.#writers < maxWriters && this.#queue.size > 0) void this.#drain();
  }

  async #drain(): Promise<void> {
    this.#writers++;
    for (let series; (series = this.#queue.shift());) {
      if (!this.#stop.signal.aborted) await this.#deliver(series);
      if (series.dirty && !this.#stop.signal.aborted) this.#queue.push(series);
      else series.busy = false;
    }
    this.#dropped = 0;
    if (--this.#writers === 0) this.#onIdle?.();
  }

  async #deliver(series: Series): Promise<void> {
    const { signal } = this.#stop;
    for (let attempt = 1; attempt <= maxAttempts; attempt++) {
      series.dirty = false;
      try {
        await this.#write(series);
        return this.#failureLog.recovered();
      } catch (error) {
        if (signal.aborted) return;
        if (isNamespaceGone(error)) return this.#options.log.debug({ error: messageOf(error) }, "dropped an event");
        this.#failureLog.failed(error);
        if (error instanceof ApiError && error.code < 500) return;
      }
      if (attempt < maxAttempts) await sleep(backoffMs({ initialMs: 500, maxMs: 2000 }, attempt), signal);
    }
  }

  async #write(series: Series): Promise<Event> {
    const { object, name, type, reason, message, host, count } = series;
    const { component } = this.#options;
    const ref = { namespace: object.namespace || "default", name };
    const request = { priority: "event", signal: this.#stop.signal } as const;
    const progress = { count, lastTimestamp: timestamp(series.lastAt) };
    const patch = (): Promise<Event> => this.#client.patch(events, ref, progress, { ...request, type: "merge" });
    try {
      if (series.created) return await patch();
    } catch (error) {
      // Events expire, after an hour by default.
      if (!isNotFound(error)) throw error;
    }
    const event: Event = {
      metadata: ref,
      involvedObject: object,
      type,
      reason,
      message,
      source: { component, host },
      reportingComponent: component,
      reportingInstance: host,
      firstTimestamp: timestamp(series.firstAt),
      ...progress,
    };
    const written = await this.#client.create(events, event, request).catch((error: unknown) => {
      // An earlier attempt landed, though its answer was lost.
      if (isConflict(error)) return patch();
      throw error;
    });
    series.created = true;
    return written;
  }
}

/** The time makes names sort in the order of recording, which whole-second timestamps cannot show. */
function eventName({ name = "" }: ObjectReference, now: number): string {
  const stem = name.slice(0, 220).replace(/[.-]+$/, "");
  const order = (sequence++ % 0x10000).toString(16).padStart(4, "0");
  return `${isDnsSubdomain(stem) ? stem : "event"}.${Math.floor(now).toString(16)}${order}${processMark}`;
}

function cut(message: string): string {
  if (Buffer.byteLength(message) <= maxMessageBytes) return message;
  const head = Buffer.from(message.slice(0, maxMessageBytes)).subarray(0, maxMessageBytes - 3);
  return `${head.toString().replace(/\uFFFD$/, "")}...`;
}

/** Pods stop, and tell of it, while their namespace is being deleted. */
function isNamespaceGone(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return (
    isNotFound(error) || (error.status.details?.causes ?? []).some(({ reason }) => reason === "NamespaceTerminating")
  );
}
