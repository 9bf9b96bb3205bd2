import { randomBytes } from "node:crypto";
import QuickLRU from "quick-lru";
import Queue from "yocto-queue";
import { untilAborted } from "../../async/abort.ts";
import { limitPerCaller } from "../../async/rate-limit.ts";
import { backoffMs, sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { obtain } from "../../data/obtain.ts";
import type { Logger } from "../../telemetry/log.ts";
import { measured } from "../../telemetry/measurements.ts";
import { ApiError, isConflict, isNotFound } from "../api/errors.ts";
import { isDnsSubdomain } from "../api/names.ts";
import { events } from "../api/resources.ts";
import { timestamp } from "../api/time.ts";
import type { Event, ObjectReference } from "../api/types.ts";
import type { KubeClient } from "../client/client.ts";
import { FailureLog } from "./failure-log.ts";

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
  /** How often the server has answered it with an internal error. */
  errors: number;
  /** It waits in the queue or is being written. */
  busy: boolean;
  /** A repeat came that no write has covered. */
  dirty: boolean;
}

const maxQueued = 20_000;
const maxRemembered = 2048;
const maxMessageBytes = 1024;
/** The client holds them back while it has much else to send. */
const maxWriters = 16;
const maxErrors = 5;
/** A server that has just started refuses everybody until it has read its tokens and roles. */
const warmUpMs = 30_000;
const flushMs = 1000;
/** As in client-go: for each object and type, 25 writes at once and then one every five minutes. */
const burst = 25;
const refillMs = 300_000;

// These keep apart the names that are made in one millisecond.
const processMark = randomBytes(2).toString("hex");
let sequence = 0;

/** Writes core/v1 Events, Warnings first. They wait out load and outages, and are dropped only when the queue is full. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #options: EventRecorderOptions;
  readonly #failureLog: FailureLog;
  readonly #series = new QuickLRU<string, Series>({ maxSize: maxRemembered });
  readonly #mayWrite = limitPerCaller(1000 / refillMs, burst);
  readonly #queues = { Warning: new Queue<Series>(), Normal: new Queue<Series>() };
  readonly #stop = new AbortController();
  #started = false;
  #writers = 0;
  #outageAt = -Infinity;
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
    const { reason, host } = input;
    const type = input.type === "Warning" ? "Warning" : "Normal";
    const message = cut(String(input.message));
    const subject = [host, object.kind, object.namespace, object.name, object.uid, type].join("\0");
    const series = obtain(this.#series, [subject, object.fieldPath, reason, message].join("\0"), (): Series => {
      const state = { firstAt: now, lastAt: now, count: 0, errors: 0, created: false, busy: false, dirty: false };
      return { type, reason, message, host, object: { ...object }, name: eventName(object, now), ...state };
    });
    series.count++;
    series.lastAt = now;
    if (series.dirty) return;
    if (!this.#mayWrite(subject, now) || !(series.busy || this.#makeRoom(type))) return;
    series.dirty = true;
    if (series.busy) return;
    series.busy = true;
    this.#queues[type].enqueue(series);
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

  get #queued(): number {
    return this.#queues.Warning.size + this.#queues.Normal.size;
  }

  /** A Warning takes the place of the oldest Normal event. */
  #makeRoom(type: EventInput["type"]): boolean {
    if (this.#queued < maxQueued) return true;
    this.#shed();
    const displaced = type === "Warning" ? this.#queues.Normal.dequeue() : undefined;
    if (displaced) displaced.busy = displaced.dirty = false;
    return displaced !== undefined;
  }

  #startWriters(): void {
    while (this.#started && !this.#stop.signal.aborted && this.#writers < maxWriters && this.#queued > 0)
      void this.#drain();
  }

  async #drain(): Promise<void> {
    const { signal } = this.#stop;
    const { Warning, Normal } = this.#queues;
    this.#writers++;
    for (let failures = 0; !signal.aborted;) {
      const series = Warning.dequeue() ?? Normal.dequeue();
      if (!series) break;
      failures = (await this.#deliver(series)) ? 0 : failures + 1;
      if (failures > 0) await sleep(backoffMs({ initialMs: 500, maxMs: 5000 }, failures), signal);
      if (series.dirty) this.#queues[series.type].enqueue(series);
      else series.busy = false;
    }
    if (this.#queued === 0) this.#dropped = 0;
    if (--this.#writers === 0) this.#onIdle?.();
  }

  /** False if the server could not take it just now. */
  async #deliver(series: Series): Promise<boolean> {
    series.dirty = false;
    try {
      await this.#write(series);
      this.#failureLog.recovered();
    } catch (error) {
      if (this.#stop.signal.aborted) return true;
      if (isNamespaceGone(error)) {
        this.#options.log.debug({ error: messageOf(error) }, "dropped an event");
        return true;
      }
      this.#failureLog.failed(error);
      const code = error instanceof ApiError ? error.code : 503;
      if (code > 500) this.#outageAt = performance.now();
      const isWarmingUp = (code === 401 || code === 403) && performance.now() - this.#outageAt < warmUpMs;
      if (code < 500 && code !== 429 && !isWarmingUp) return true;
      // An error that only this event meets must not hold up the others for long.
      const isHopeless = code === 500 && ++series.errors >= maxErrors;
      if (isHopeless) measured("eventDropped", {});
      else series.dirty = true;
      return false;
    }
    return true;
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
    const written = await this.#client.create(events, event, { ...request, asSent: true }).catch((error: unknown) => {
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
