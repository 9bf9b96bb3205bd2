import { EventEmitter, once } from "node:events";
import { Agent, type IncomingMessage, type ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { setFlagsFromString } from "node:v8";
import { MessageChannel, receiveMessageOnPort, Worker, type MessagePort } from "node:worker_threads";
import { withDeadline } from "../../async/time.ts";
import { errorCode, messageOf } from "../../data/errors.ts";
import type { InstallRequest, RunEnd } from "../protocol/wire.ts";
import { forward } from "./forward.ts";
import type { ModuleContext } from "./module-api.ts";
import { longestLine, type RunLog } from "./module-log.ts";

export interface ThreadData {
  entry: string;
  context: ModuleContext;
  channel: MessagePort;
  /** Counts the writes that the base has yet to take. */
  unread: Int32Array;
  memoryLimitBytes: number | undefined;
}

export type ThreadMessage =
  | { port: number }
  | { notice: "pong" | "outOfMemory" }
  | { stream: "stdout" | "stderr"; text: string };

export interface Deadlines {
  startMs: number;
  /** For the requests under way, before `stop` is called. */
  drainMs: number;
  stopMs: number;
}

const workerFile = createRequire(import.meta.url).resolve("#base-worker");
/** Node.js needs this much to start a thread, and ends the whole process if it runs out meanwhile. */
const leastHeapMiB = 16;
const outOfMemory = "ERR_WORKER_OUT_OF_MEMORY";
const terminateMs = 5000;
/** A thread that takes longer to answer cannot be asked to stop. */
const hungAfterMs = 1000;

/** The module's code has run, and has not come to serve. */
export class StartError extends Error {
  readonly end: RunEnd;

  constructor(end: RunEnd) {
    super(end.message);
    this.end = end;
  }
}

/**
 * A loop that V8 has unrolled may never look for an interrupt, so neither a memory limit nor `terminate` would end it.
 * The flag is for the whole process. Before version 12, V8 has neither the flag nor the fault.
 */
function keepLoopsInterruptible(): void {
  if (Number.parseInt(process.versions.v8) >= 12) setFlagsFromString("--no-turboshaft-loop-unrolling");
}

/** One run of a module. */
export class Thread {
  /** Resolves once the thread is gone and its output is in the log. */
  readonly ended: Promise<RunEnd>;
  readonly #startedAt = Date.now();
  readonly #notices = new EventEmitter();
  readonly #listening: Promise<void>;
  readonly #worker: Worker;
  readonly #channel: MessagePort;
  readonly #log: RunLog;
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: 16 });
  readonly #context: ModuleContext;
  #port = 0;
  #requests = 0;
  #onIdle: (() => void) | undefined;

  constructor(request: InstallRequest, path: string, entry: string, log: RunLog) {
    const { bizName: name, bizVersion: version, args = [], envs = {}, memoryLimitBytes } = request;
    const heapMiB = (memoryLimitBytes ?? Infinity) / 2 ** 20;
    if (heapMiB < leastHeapMiB) throw new Error(`the memory limit must be at least ${leastHeapMiB} MiB`);
    const { port1, port2 } = new MessageChannel();
    const unread = new Int32Array(new SharedArrayBuffer(4));
    this.#log = log;
    this.#channel = port1;
    this.#context = { name, version, path };
    const data: ThreadData = {
      entry: pathToFileURL(entry).href,
      context: this.#context,
      channel: port2,
      unread,
      memoryLimitBytes,
    };
    keepLoopsInterruptible();
    this.#worker = new Worker(workerFile, {
      workerData: data,
      transferList: [port2],
      argv: args,
      env: envs,
      execArgv: [],
      resourceLimits: heapMiB === Infinity ? {} : { maxOldGenerationSizeMb: heapMiB },
    });

    const unfinished = { stdout: "", stderr: "" };
    let onListening: () => void;
    this.#listening = new Promise((resolve) => (onListening = resolve));
    const take = (message: ThreadMessage): void => {
      if ("port" in message) {
        this.#port = message.port;
        return onListening();
      }
      if ("notice" in message) return void this.#notices.emit(message.notice);
      const text = unfinished[message.stream] + message.text;
      const lastBreak = text.lastIndexOf("\n");
      const end = text.length - lastBreak > longestLine ? text.length : lastBreak;
      if (end >= 0) log.add(text.slice(0, end));
      unfinished[message.stream] = text.slice(end + 1);
      // In a later turn, so that a module that never stops writing leaves time for its neighbours.
      setImmediate(() => {
        Atomics.sub(unread, 0, 1);
        Atomics.notify(unread, 0);
      });
    };
    port1.on("message", take);

    let thrown: { error: unknown } | undefined;
    this.#worker.on("error", (error) => (thrown ??= { error }));
    this.#notices.on("outOfMemory", () => {
      const error = "Worker terminated due to reaching memory limit: its Buffers are too large";
      thrown ??= { error: Object.assign(new Error(error), { stack: `Error: ${error}`, code: outOfMemory }) };
    });
    this.ended = new Promise((resolve) => {
      this.#worker.once("exit", (code) => {
        for (let left; (left = receiveMessageOnPort(port1));) take(left.message as ThreadMessage);
        port1.close();
        for (const text of Object.values(unfinished)) if (text) log.add(text);
        if (thrown) log.add(inspect(thrown.error));
        this.#agent.destroy();
        log.end();
        if (!thrown) return resolve(this.#end(code, `the module exited with code ${code}`));
        const message = inspectBriefly(thrown.error);
        const isOut = thrown.error instanceof Error && errorCode(thrown.error) === outOfMemory;
        resolve(isOut ? { ...this.#end(137, message), reason: "OOMKilled" } : this.#end(1, message));
      });
    });
  }

  get path(): string {
    return this.#context.path;
  }

  /** On loopback, where the thread takes what the base passes on. */
  get port(): number {
    return this.#port;
  }

  /** If it rejects, the thread has been ended. */
  async started({ startMs }: Deadlines, signal: AbortSignal): Promise<void> {
    const end = await withDeadline(startMs, signal, () => Promise.race([this.#listening, this.ended])).catch(
      (error: unknown) => {
        const message = `the module did not start: ${messageOf(error)}`;
        this.#log.add(`farlet: ${message}`);
        return this.#end(137, message);
      },
    );
    if (end === undefined) return;
    await this.#terminate();
    throw new StartError(end);
  }

  /** Rejects unless the thread's event loop turns within the time. */
  async ping(ms: number, signal?: AbortSignal): Promise<void> {
    this.#channel.postMessage("ping");
    await withDeadline(ms, signal, (limited) => once(this.#notices, "pong", { signal: limited }));
  }

  /** Ends a module that is unhealthy, whose requests may never finish. Never rejects. */
  async kill(deadlines: Deadlines, message: string): Promise<RunEnd> {
    this.#log.add(`farlet: ${message}`);
    await this.ping(hungAfterMs).then(
      () => this.#askToStop(deadlines),
      () => this.#terminate(),
    );
    return this.#end(137, message);
  }

  serve(request: IncomingMessage, response: ServerResponse): void {
    this.#requests++;
    response.once("close", () => {
      if (--this.#requests === 0) this.#onIdle?.();
    });
    forward(request, response, { agent: this.#agent, port: this.#port, prefix: this.#context.path });
  }

  /** Never rejects. The caller sends it no more requests. */
  async stop(deadlines: Deadlines): Promise<void> {
    const { drainMs } = deadlines;
    if (this.#requests > 0) {
      const idle = new Promise<void>((resolve) => (this.#onIdle = resolve));
      await withDeadline(drainMs, undefined, () => idle).catch(() =>
        this.#log.add(`farlet: requests were still open after ${drainMs / 1000} s`),
      );
    }
    await this.#askToStop(deadlines);
  }

  #end(exitCode: number, message: string): RunEnd {
    return { exitCode, reason: "Error", message, startedAt: this.#startedAt, finishedAt: Date.now() };
  }

  async #askToStop({ stopMs }: Deadlines): Promise<void> {
    this.#channel.postMessage("stop");
    await withDeadline(stopMs, undefined, () => this.ended).catch(() =>
      this.#log.add(`farlet: the module did not stop within ${stopMs / 1000} s`),
    );
    await this.#terminate();
  }

  /** A thread in a blocking system call ends only when that returns. */
  async #terminate(): Promise<void> {
    await withDeadline(terminateMs, undefined, () => this.#worker.terminate()).catch(() =>
      this.#log.add("farlet: the module's thread is blocked, and ends when its call returns"),
    );
  }
}

function inspectBriefly(error: unknown): string {
  return (error instanceof Error ? `${error.name}: ${error.message}` : inspect(error)).slice(0, 2000);
}
