/** farlet's side of a site that has a process of its own, so that a file system that hangs holds up only that process. */

import { on } from "node:events";
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { deserialize, serialize } from "node:v8";
import pLimit from "p-limit";
import { childController, onAbort } from "../async/abort.ts";
import { DeadlineError, sleep, withDeadline } from "../async/time.ts";
import { ignoringErrors } from "../data/errors.ts";
import { parseJson } from "../data/parse-json.ts";
import { spawnGuarded } from "../host/guarded-process.ts";
import { awaitFolder } from "../host/mounts.ts";
import type { Images } from "../images/image-folder.ts";
import { silentLogger } from "../telemetry/log.ts";
import { commandDeadlineMs, sbatchDeadlineMs } from "./commands.ts";
import { type Call, type Site, type SiteContext, SiteError, siteOf } from "./site.ts";
import { type Answer, type LogLine, type LogRequest, sessionOptions } from "./wire.ts";

export interface SiteOptions extends SiteContext {
  /** For messages, such as `the work folder /scratch/me`. */
  subject: string;
  /** For a call that reads or writes a few files. */
  deadlineMs?: number;
}

/** Calls wait for their turn here, where their deadline does not yet run. */
const parallelCalls = 32;
const usualMs = 15_000;
const wholeTreeMs = 6 * 3_600_000;
/** The calls that wait for no turn, with their deadlines. */
const ownDeadlinesMs: Partial<Record<keyof Site | keyof Images, number>> = {
  // A backend's check has ten seconds.
  readTailAtOnce: 8000,
  run: commandDeadlineMs + usualMs,
  sbatch: sbatchDeadlineMs + usualMs,
  diskUsage: wholeTreeMs,
  removeTree: wholeTreeMs,
  removeVolume: wholeTreeMs,
  pull: wholeTreeMs,
  flatten: wholeTreeMs,
  release: wholeTreeMs,
  removeUnused: wholeTreeMs,
};
/** Between two starts, for a process that ends at once. */
const restartPauseMs = 1000;

function cancel(stream: ClientHttp2Stream): void {
  const [session, headers] = [stream.session as ClientHttp2Session, { ":path": "/cancel", stream: stream.resume().id }];
  ignoringErrors(() => session.request(headers).resume())?.on("error", () => {});
}

class SiteProcess {
  readonly #options: SiteOptions;
  readonly #inTurn = pLimit(parallelCalls);
  #session: ClientHttp2Session | undefined;
  /** The calls that have missed their deadline, and that the process may still carry out. */
  #overdue = 0;

  constructor(options: SiteOptions) {
    this.#options = options;
  }

  call(call: Call): Promise<unknown> {
    const { deadlineMs = usualMs } = this.#options;
    const own = ownDeadlinesMs[call.name as keyof typeof ownDeadlinesMs];
    return own ? this.#send(call, own) : this.#inTurn(() => this.#send(call, deadlineMs));
  }

  async *readLog(
    ...[folder, instance, { signal, over, ...options }]: Parameters<Site["readLog"]>
  ): AsyncGenerator<Buffer> {
    const request: LogRequest = [folder, instance, options];
    const stream = this.#open({ ":path": "/log", log: serialize(request).toString("base64") }, signal);
    let failure: string | undefined;
    stream.once("trailers", (trailers: { failure: string }) => (failure = decodeURIComponent(trailers.failure)));
    if (over?.aborted) stream.end();
    const unfollow = onAbort(over, () => stream.end());
    try {
      // The stream's own iterator would reset it.
      for await (const [chunk] of on(stream, "data", { signal, close: ["end", "close"], highWaterMark: 4 }))
        yield chunk;
    } catch {
      // It then has no trailer.
    } finally {
      unfollow();
      cancel(stream);
    }
    if (failure !== "" && !signal.aborted) throw failure === undefined ? this.#lost() : new Error(failure);
  }

  async #send({ args, ...call }: Call, deadlineMs: number): Promise<unknown> {
    const last = args.at(-1);
    const signal = last instanceof AbortSignal ? last : undefined;
    const request = serialize({ ...call, args: signal ? args.slice(0, -1) : args, takesSignal: signal !== undefined });
    const response = this.#open({ ":path": "/call" }, signal).end(request).toArray() as Promise<Buffer[]>;
    let answer: Answer;
    try {
      answer = deserialize(Buffer.concat(await withDeadline(deadlineMs, signal, () => response))) as Answer;
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof DeadlineError)) throw this.#lost();
      this.#overdue++;
      void Promise.allSettled([response]).then(() => this.#overdue--);
      throw this.#hung();
    }
    if ("error" in answer) throw Object.assign(new Error(answer.error.message), answer.error);
    return answer.value;
  }

  #open(headers: Record<string, string>, signal: AbortSignal | undefined): ClientHttp2Stream {
    signal?.throwIfAborted();
    if (this.#overdue > 0) throw this.#hung();
    if (!this.#options.signal.aborted) this.#session ??= this.#start();
    if (!this.#session || this.#session.closed || this.#session.destroyed) throw this.#lost();
    const stream = this.#session.request({ ":method": "POST", ...headers });
    const unfollow = onAbort(signal, () => cancel(stream));
    return stream.on("error", () => {}).once("close", unfollow);
  }

  #start(): ClientHttp2Session {
    const { subject, log, signal } = this.#options;
    const bundle = createRequire(import.meta.url).resolve("#site-bundle");
    const env = { ...process.env, NODE_OPTIONS: undefined };
    // A process that hangs would never see the end of its input, so it has a guard.
    const args = ["--max-semi-space-size=1", "--v8-pool-size=1", bundle];
    const child = spawnGuarded(process.execPath, args, { env, cwd: "/", duplex: true, output: "pipe" });
    const { socket, stderr } = child;
    if (!socket || !stderr) throw new SiteError(`cannot start a process to serve ${subject}`);
    // It must be a real socket: over any other stream, Node.js fails an assertion when the peer dies during a write.
    const session = connect("http://site", { ...sessionOptions, createConnection: () => socket });
    createInterface(stderr).on("line", (line) => {
      const told = parseJson(line);
      const [level, fields, message]: LogLine = Array.isArray(told)
        ? (told as LogLine)
        : ["warn", { line }, "a site's process wrote to its standard error"];
      log[level](fields, message);
    });
    const end = (): void => {
      child.kill("SIGKILL");
      session.destroy();
    };
    const unfollow = onAbort(signal, end);
    session.on("error", end).once("close", end);
    // The next starts only when nothing of this one can still write.
    void Promise.all([child.ended, sleep(restartPauseMs, signal)]).then(([{ how }]) => {
      unfollow();
      end();
      this.#session = undefined;
      if (!signal.aborted) log.warn({ site: subject, how }, "a site's process has ended; starting another");
    });
    return session;
  }

  #hung(): SiteError {
    return new SiteError(`${this.#options.subject} has not answered in time: does its file system hang?`);
  }

  #lost(): SiteError {
    return new SiteError(`the process that serves ${this.#options.subject} has ended`);
  }
}

/**
 * The process starts with the first call, starts again if it has died, and ends with the signal or with farlet.
 *
 * A call that misses its deadline cannot be taken back. Until it has ended, every other fails at once with a `SiteError`.
 * So calls do not pile up, and what a caller does after a failure never overtakes the call that failed.
 */
export function startSite(options: SiteOptions): Site {
  const served = new SiteProcess(options);
  return siteOf(
    (call) => served.call(call),
    (...request) => served.readLog(...request),
  );
}

/** Gives `work` a site for as long as it takes. */
export async function withSite<T>(subject: string, signal: AbortSignal, work: (site: Site) => Promise<T>): Promise<T> {
  const lifetime = childController(signal);
  try {
    return await work(startSite({ subject, log: silentLogger, signal: lifetime.signal }));
  } finally {
    lifetime.abort();
  }
}

/** For a start, which a hang must delay and not end. `work` is repeated until the site has answered all that it asks. */
export async function onceAnswered<T>({ log, signal }: SiteContext, work: () => Promise<T>): Promise<T> {
  let result!: T;
  const whyNot = (error: unknown): string => {
    if (error instanceof SiteError) return error.message;
    throw error;
  };
  await awaitFolder(() => work().then((value) => void (result = value), whyNot), log, signal);
  return result;
}
