import type { OutgoingHttpHeaders } from "node:http";
import type { Duplex, Readable } from "node:stream";
import { onAbort } from "../../../async/abort.ts";
import { backoffMs, DeadlineError } from "../../../async/time.ts";
import type { Logger } from "../../../telemetry/log.ts";
import { measured, secondsSince } from "../../../telemetry/measurements.ts";
import { ApiError, isVersionTooLarge, KubeconfigError, NetworkError } from "../../api/errors.ts";
import type { Connection, Credentials } from "../connection/types.ts";
import { protobufType } from "../protobuf/envelope.ts";
import { FrameSplitter } from "../protobuf/frame-splitter.ts";
import { type Answer, consumeBody, parseObject, readBody, readError } from "./answer.ts";
import { BadAnswerError } from "./bad-answer.ts";
import { Call } from "./call.ts";
import { Dialer } from "./dialer.ts";
import { Limiter, type Limits, type Priority } from "./limiter.ts";
import { LineSplitter } from "./line-splitter.ts";
import { Reachability } from "./reachability.ts";
import { exchange, RequestPool, StaleSocketError } from "./request-pool.ts";
import { WatchPool } from "./watch-pool.ts";

export interface TransportOptions {
  log: Logger;
  userAgent?: string;
  /** How many requests may be in flight. */
  limits?: Partial<Limits>;
  maxBodyBytes?: number;
  pingIntervalMs?: number;
}

export interface CallOptions {
  signal?: AbortSignal;
  /** Its place among the calls that wait. */
  priority?: Priority;
  /** For the call with its retries. A wait for a place before it may take as long again. Default: 30 s. */
  timeoutMs?: number;
}

export interface Request {
  method: string;
  path: string;
  /** JSON, unless it is bytes already. */
  body?: unknown;
  contentType?: string;
  /** Default: `JSON.stringify`. */
  encode?: (body: unknown) => string;
  trim?: (text: string) => string;
  /** For an answer that is no JSON object. */
  answer?: { accept: string; decode: (body: Buffer) => object };
  /** Sending it twice does no more than sending it once. */
  repeatable: boolean;
}

export interface Stream {
  /** The path, and the time by which the server must have ended the stream. */
  plan: (pinged: boolean) => { path: string; limitMs: number };
  onOpen?: () => void;
  onObject: (object: object) => void;
  trim?: Request["trim"];
  /** For a server that takes up the offer of protobuf. */
  frames?: { accept: string; decode: (frame: Buffer) => object };
}

const defaultTimeoutMs = 30_000;
const maxRetries = 5;
const throttledBackoff = { initialMs: 500, maxMs: 8000 };
const maxEventBytes = 16 * 2 ** 20;

/** HTTP to one API server: credentials, places in flight, deadlines and retries. It knows nothing of resources. */
export class Transport {
  readonly reachability: Reachability;
  readonly #connection: Connection;
  readonly #dialer: Dialer;
  readonly #limiter: Limiter;
  readonly #prefix: string;
  readonly #headers: OutgoingHttpHeaders;
  readonly #maxBodyBytes: number;
  readonly #pingIntervalMs: number;
  readonly #calls = new Set<Call>();
  #requests: RequestPool | undefined;
  #watches: WatchPool | undefined;
  #closed = false;

  constructor(connection: Connection, options: TransportOptions) {
    const { server, headers } = connection;
    const { log, userAgent = "farlet", limits, maxBodyBytes = 256 * 2 ** 20, pingIntervalMs = 15_000 } = options;
    this.reachability = new Reachability(connection, log);
    this.#connection = connection;
    this.#dialer = new Dialer(connection);
    this.#limiter = new Limiter({ heartbeat: 64, normal: 32, event: 16, ...limits });
    this.#prefix = server.pathname.replace(/\/+$/, "");
    this.#headers = { host: server.host, accept: "application/json", "user-agent": userAgent, ...headers };
    this.#maxBodyBytes = maxBodyBytes;
    this.#pingIntervalMs = pingIntervalMs;
  }

  request(
    { method, path, body: json, contentType, encode, trim = String, answer: form, repeatable }: Request,
    options: CallOptions,
  ): Promise<object> {
    return this.#within(options, (call) => {
      const body = json === undefined || Buffer.isBuffer(json) ? json : Buffer.from((encode ?? JSON.stringify)(json));
      return this.#retrying(call, options, repeatable, async (credentials) => {
        const headers = this.#headersFor(credentials);
        if (form) headers.accept = form.accept;
        if (body) {
          headers["content-type"] = contentType ?? "application/json";
          headers["content-length"] = body.length;
        }
        const message = { method, path: this.#prefix + path, headers, body };
        const began = performance.now();
        let answer: Answer | undefined;
        try {
          answer = await exchange(this.#requestPool(credentials), message, call);
        } finally {
          const server = this.#connection.server.host;
          if (!options.signal?.aborted)
            measured("request", { server, method, code: answer?.code ?? 0, seconds: secondsSince(began) });
        }
        if (!this.#succeeded(answer)) throw await readError(answer, call, this.#connection.server);
        const received = await readBody(answer.body, call, this.#maxBodyBytes);
        return form ? form.decode(received) : parseObject(trim(received.toString()));
      });
    });
  }

  /** Reads one object from each line or frame until the server ends the stream. Only the opening takes a place. */
  stream({ plan, onOpen, onObject, trim = String, frames }: Stream, options: CallOptions): Promise<void> {
    return this.#within(options, async (call) => {
      let limitMs = 0;
      const { body, headers } = await this.#retrying(call, options, true, async (credentials) => {
        const asked = { ...this.#headersFor(credentials), ...(frames && { accept: frames.accept }) };
        const answer = await this.#watchPool(credentials).open((pinged) => {
          const planned = plan(pinged);
          limitMs = planned.limitMs;
          return { method: "GET", path: this.#prefix + planned.path, headers: asked };
        }, call);
        if (!this.#succeeded(answer)) throw await readError(answer, call, this.#connection.server);
        return answer;
      });
      call.deadline(limitMs, () => this.reachability.describe(new Error("a watch fell silent")));
      onOpen?.();
      const splitter =
        frames && headers["content-type"]?.startsWith(protobufType)
          ? new FrameSplitter(maxEventBytes, (frame) => onObject(frames.decode(frame)))
          : new LineSplitter(maxEventBytes, (line) => onObject(parseObject(trim(line))));
      try {
        await consumeBody(body, call, (chunk) => splitter.push(chunk));
        if (splitter instanceof LineSplitter ? splitter.midLine : splitter.midFrame)
          throw new Error("the connection was closed");
      } catch (error) {
        if (call.cancelled || isVerdict(error)) throw error;
        // Requests share the route of a link that broke. Whether the server is gone, the next call will show.
        this.#requests?.dropIdle();
        throw this.reachability.describe(error);
      }
    });
  }

  /** The body of a GET, as it comes. Only the opening takes a place. */
  async open(path: string, options: CallOptions): Promise<Readable> {
    const body = await this.#within(options, (call) =>
      this.#retrying(call, options, true, async (credentials) => {
        const headers = { ...this.#headersFor(credentials), accept: "*/*" };
        const message = { method: "GET", path: this.#prefix + path, headers };
        const answer = await exchange(this.#requestPool(credentials), message, call);
        if (!this.#succeeded(answer)) throw await readError(answer, call, this.#connection.server);
        return answer.body;
      }),
    );
    return endWith(body, options.signal);
  }

  /** A connection that speaks SPDY with one of Kubernetes's stream protocols. */
  async upgrade(path: string, protocol: string, options: CallOptions): Promise<Duplex> {
    // The headers are passed on to a kubelet, which answers 406 to a request for JSON.
    const asked = { accept: "*/*", connection: "Upgrade", upgrade: "SPDY/3.1", "x-stream-protocol-version": protocol };
    const socket = await this.#within(options, (call) =>
      this.#retrying(call, options, false, async (credentials) => {
        const dialing = this.#dialer.dial(credentials.tls, ["http/1.1"]);
        try {
          const message = {
            method: "POST",
            path: this.#prefix + path,
            headers: { ...this.#headersFor(credentials), ...asked },
          };
          const answer = await exchange(await call.join(dialing), message, call);
          this.reachability.answered();
          if (answer.code !== 101) throw await readError(answer, call, this.#connection.server);
          return answer.body as Duplex;
        } catch (error) {
          dialing.then((unused) => unused.destroy()).catch(() => {});
          throw error;
        }
      }),
    );
    return endWith(socket, options.signal);
  }

  localAddress(signal: AbortSignal | undefined): Promise<string> {
    return this.#within({ signal }, (call) =>
      this.#retrying(call, {}, true, ({ tls }) => {
        const address = this.#dialer.dial(tls, ["http/1.1"]).then((socket) => {
          const { localAddress } = socket;
          socket.end();
          if (localAddress === undefined) throw new Error("the connection was closed");
          return localAddress;
        });
        return call.join(address);
      }),
    );
  }

  close(): void {
    this.#closed = true;
    for (const call of this.#calls) call.cancel(new Error("the client is closed"));
    this.#dialer.close();
    this.#connection.credentials.interrupt();
  }

  async #within<T>(options: CallOptions, work: (call: Call) => Promise<T>): Promise<T> {
    const { signal, timeoutMs = defaultTimeoutMs } = options;
    signal?.throwIfAborted();
    if (this.#closed) throw new Error("the client is closed");
    const call = new Call();
    call.deadline(timeoutMs, () =>
      this.reachability.describe(new DeadlineError(`no answer within ${timeoutMs / 1000} s`)),
    );
    const unfollow = onAbort(signal, () => call.cancel(signal?.reason));
    this.#calls.add(call);
    try {
      return await work(call);
    } finally {
      call.finish();
      unfollow();
      this.#calls.delete(call);
    }
  }

  async #retrying<T>(
    call: Call,
    { priority = "normal", timeoutMs = defaultTimeoutMs }: CallOptions,
    repeatable: boolean,
    send: (credentials: Credentials) => Promise<T>,
  ): Promise<T> {
    const source = this.#connection.credentials;
    let dueAt = performance.now() + timeoutMs;
    let refusal: { credentials: Credentials; error: ApiError } | undefined;
    for (let retries = 0; ; retries++) {
      const admission = this.#limiter.enter(priority, call);
      if (admission) await admission;
      if (admission && retries === 0) {
        // Otherwise a long queue would send each request with no time left, and all would fail.
        call.restartDeadline();
        dueAt = performance.now() + timeoutMs;
      }
      const answersBefore = this.reachability.answers;
      let credentials: Credentials | undefined;
      let failure: unknown;
      try {
        const current = source.get();
        credentials = current instanceof Promise ? await call.join(current) : current;
        if (credentials === refusal?.credentials) throw refusal.error;
        return await send(credentials);
      } catch (error) {
        failure = error;
      } finally {
        this.#limiter.leave(priority);
      }
      if (failure instanceof ApiError && failure.code === 401 && credentials && !refusal) {
        refusal = { credentials, error: failure };
        source.refused(credentials);
      } else if (failure instanceof ApiError) {
        const waitMs = retries < maxRetries ? retryDelayMs(failure, repeatable, retries) : undefined;
        if (waitMs === undefined || performance.now() + waitMs >= dueAt) throw failure;
        await call.wait(waitMs);
      } else if (failure instanceof StaleSocketError) {
        this.#requests?.dropIdle();
        if (!repeatable || retries >= maxRetries) throw this.reachability.describe(failure);
      } else {
        const aborted = call.cancelled && !(failure instanceof NetworkError);
        if (aborted || isVerdict(failure)) throw failure;
        if (!credentials) throw new KubeconfigError(`${this.#connection.source}: the credentials did not come in time`);
        throw this.#networkFailure(failure, answersBefore);
      }
    }
  }

  /** One slow or broken request is no outage while others are being answered. */
  #networkFailure(cause: unknown, answersBefore: number): NetworkError {
    const error = this.reachability.describe(cause);
    if (this.reachability.answers !== answersBefore) return error;
    this.#requests?.dropIdle();
    this.reachability.lost(error);
    return error;
  }

  #succeeded({ code }: Answer): boolean {
    this.reachability.answered();
    return code >= 200 && code < 300;
  }

  #headersFor({ authorization }: Credentials): OutgoingHttpHeaders {
    return Object.assign({}, this.#headers, authorization !== undefined && { authorization });
  }

  // A new certificate needs new sockets. Those of the old pools finish their work, and then close as idle.

  #requestPool({ tls }: Credentials): RequestPool {
    if (this.#requests?.tls !== tls) this.#requests = new RequestPool(this.#dialer, tls);
    return this.#requests.freshened();
  }

  #watchPool({ tls }: Credentials): WatchPool {
    if (this.#watches?.tls === tls) return this.#watches;
    const options = { origin: this.#connection.server.origin, pingIntervalMs: this.#pingIntervalMs };
    return (this.#watches = new WatchPool(this.#dialer, tls, options));
  }
}

function endWith<S extends Readable>(stream: S, signal: AbortSignal | undefined): S {
  if (signal?.aborted) stream.destroy();
  return stream
    .on("error", () => {})
    .once(
      "close",
      onAbort(signal, () => stream.destroy()),
    );
}

/** Whether the error says something of its own, rather than that the network failed. */
function isVerdict(error: unknown): boolean {
  return error instanceof ApiError || error instanceof BadAnswerError || error instanceof KubeconfigError;
}

/** 429 and 503 turn a request away before it has any effect. After another 5xx, a write may have happened. */
function retryDelayMs(error: ApiError, repeatable: boolean, retries: number): number | undefined {
  const { code, retryAfterMs } = error;
  if (retryAfterMs === undefined) return code === 429 ? backoffMs(throttledBackoff, retries + 1) : undefined;
  const again = code === 429 || code === 503 || (code >= 500 && repeatable && !isVersionTooLarge(error));
  return again ? retryAfterMs * (1 + Math.random() / 4) : undefined;
}
