/** farlet's side of a site that has a process of its own, so that a file system that hangs holds up only that process. */

import { on } from "node:events";
import type { ClientHttp2Session, ClientHttp2Stream } from "node:http2";
import { createRequire } from "node:module";
import { unescape } from "node:querystring";
import { createInterface } from "node:readline";
import { deserialize, serialize } from "node:v8";
import pLimit from "p-limit";
import { childController, onAbort } from "../async/abort.ts";
import { DeadlineError, sleep, withDeadline } from "../async/time.ts";
import { awaitFolder } from "../host/mounts.ts";
import type { Images } from "../images/image-folder.ts";
import { silentLogger } from "../telemetry/log.ts";
import { commandDeadlineMs, sbatchDeadlineMs } from "./commands.ts";
import type { ServedPods } from "./pods/served-pods.ts";
import { type Call, type Site, type SiteContext, SiteError, siteOf } from "./site.ts";
import { spawnSite } from "./spawn.ts";
import { farProcess } from "./ssh/far-process.ts";
import { SshLink } from "./ssh/link.ts";
import type { SshOptions } from "./ssh/options.ts";
import { type Answer, cancel, type LogRequest, passOn, sessionOn } from "./wire.ts";

export interface SiteOptions extends SiteContext {
  /** For messages, such as `the work folder /scratch/me`. */
  subject: string;
  /** For a call that reads or writes a few files. */
  deadlineMs?: number;
  /** Default: the site is this host. */
  ssh?: SshOptions;
  /** With `ssh`: a process of that name at the site is ended, or waited out, before this one serves. */
  name?: string;
}

/** Calls wait for their turn here, where their deadline does not yet run. */
const parallelCalls = 32;
const usualMs = 15_000;
const wholeTreeMs = 6 * 3_600_000;
/** The calls that wait for no turn, with their deadlines. */
const ownDeadlinesMs: Partial<Record<keyof Site | keyof Images | keyof ServedPods, number>> = {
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
  takeImage: wholeTreeMs,
  receiveLayer: 120_000,
  // Their callers have deadlines.
  call: wholeTreeMs,
  news: wholeTreeMs,
  launchHub: wholeTreeMs,
  tryContainer: wholeTreeMs,
  tryPodNetwork: wholeTreeMs,
};
/** Between two starts, for a process that ends at once. */
const restartPauseMs = 1000;

class SiteProcess {
  readonly link: SshLink | undefined;
  readonly #options: SiteOptions;
  readonly #inTurn = pLimit(parallelCalls);
  #session: ClientHttp2Session | undefined;
  /** The calls that have missed their deadline, and that the process may still carry out. */
  #overdue = 0;

  constructor(options: SiteOptions) {
    this.#options = options;
    this.link = options.ssh && SshLink.for(options.ssh, options);
  }

  async call(call: Call): Promise<unknown> {
    if (this.link) await this.link.connected();
    const { deadlineMs = usualMs } = this.#options;
    const own = ownDeadlinesMs[call.name as keyof typeof ownDeadlinesMs];
    return own ? this.#send(call, own) : this.#inTurn(() => this.#send(call, deadlineMs));
  }

  async *readLog(
    ...[folder, instance, { signal, over, ...options }]: Parameters<Site["readLog"]>
  ): AsyncGenerator<Buffer> {
    await this.link?.connected();
    const request: LogRequest = [folder, instance, options];
    const stream = this.#open({ ":path": "/log", log: serialize(request).toString("base64") }, signal);
    let failure: string | undefined;
    stream.once("trailers", (trailers: { failure: string }) => (failure = unescape(trailers.failure)));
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

  #spawn(): Omit<ReturnType<typeof spawnSite>, "stderr"> {
    const { subject, log, signal, name } = this.#options;
    if (this.link) return farProcess(this.link, name, signal);
    try {
      const child = spawnSite(createRequire(import.meta.url).resolve("#site-bundle"));
      createInterface(child.stderr).on("line", (line) => {
        if (!passOn(line, log)) log.warn({ line }, "a site's process wrote to its standard error");
      });
      return child;
    } catch (error) {
      throw new SiteError(`cannot start a process to serve ${subject}`, { cause: error });
    }
  }

  #start(): ClientHttp2Session {
    const { subject, log, signal } = this.#options;
    const child = this.#spawn();
    const session = sessionOn(child.socket);
    const end = (): void => {
      child.kill();
      session.destroy();
    };
    const unfollow = onAbort(signal, end);
    session.on("error", end).once("close", end);
    // The next starts only when nothing of this one can still write.
    void Promise.all([child.ended, sleep(restartPauseMs, signal)]).then(([how]) => {
      unfollow();
      end();
      this.#session = undefined;
      if (!signal.aborted) log.warn({ site: subject, how }, "a site's process has ended; starting another");
    });
    return session;
  }

  #hung(): SiteError {
    const { subject, ssh } = this.#options;
    return new SiteError(
      `${subject} has not answered in time: does its file system hang${ssh ? ", or the SSH link" : ""}?`,
    );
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
  const { link } = served;
  return siteOf(
    (call) => served.call(call),
    (...request) => served.readLog(...request),
    link && { dial: (place, signal) => link.open(place, signal), way: link.way },
  );
}

/** Gives `work` a site for as long as it takes. */
export async function withSite<T>(
  subject: string,
  signal: AbortSignal,
  work: (site: Site) => Promise<T>,
  ssh?: SshOptions,
): Promise<T> {
  const lifetime = childController(signal);
  try {
    return await work(startSite({ subject, log: silentLogger, signal: lifetime.signal, ssh }));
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
