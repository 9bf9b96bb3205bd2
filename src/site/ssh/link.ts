/** One SSH connection to a site, which all its users in this process share. It is made when one of them needs it. */

import type { ClientHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Duplex, Readable } from "node:stream";
import { childController, onAbort } from "../../async/abort.ts";
import { backoffMs, sleep, withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { obtain } from "../../data/obtain.ts";
import type { Logger } from "../../telemetry/log.ts";
import { type SiteContext, SiteError } from "../site.ts";
import { passOn, sessionOn } from "../wire.ts";
import { credentialsMark, isRefusal, spawnSsh } from "./client.ts";
import { startFarEnd } from "./install.ts";
import { readKit } from "./kit.ts";
import { holdLease } from "./lease.ts";
import { Logins, RefusedError } from "./logins.ts";
import type { SshOptions } from "./options.ts";
import { RemoteShell, ShellEndedError } from "./shell.ts";
import { openTarget, type Target } from "./target.ts";

interface Connection {
  session: ClientHttp2Session;
  /** At the site. */
  kitFolder: string;
}

const retry = { initialMs: 1000, maxMs: 30_000 };
const credentialsReviewMs = 2000;
/** Unpacking on a slow file system is silent too. */
const loginSilenceMs = 90_000;
const installSilenceMs = 15 * 60_000;
/** So that the checks of `farlet doctor` share a login, and so do the probes of a replica that stands by. */
const lingerMs = 60_000;
/** A few connections in a row may last less than this. Then the next waits, as after a failure. */
const brief = { ms: 10_000, spared: 3 };
const mostWords = 4;

export class SshLink {
  static readonly #all = new Map<string, SshLink>();
  /** By `way`. */
  static readonly #logins = new Map<string, Logins>();
  readonly #options: SshOptions;
  /** The last is told what happens. */
  readonly #users = new Set<SiteContext>();
  #inUse: AbortController | undefined;
  #lingering: NodeJS.Timeout | undefined;
  #connection: Connection | undefined;
  #connecting: Promise<void> | undefined;
  #briefConnections = 0;
  /** Of the attempts since the last that worked. */
  #failed: { count: number; message: string; isUnfit: boolean; nextAt: number } | undefined;

  private constructor(options: SshOptions) {
    this.#options = options;
  }

  /** The connection ends soon after the signal of its last user. */
  static for(options: SshOptions, user: SiteContext): SshLink {
    const link = obtain(SshLink.#all, JSON.stringify(options), () => new SshLink(options));
    if (!user.signal.aborted) link.#join(user);
    return link;
  }

  get way(): string {
    return JSON.stringify([this.#options.destination, this.#options.config]);
  }

  /** Waits for a first attempt, and for one after a loss. Once that has failed, it throws at once until one works. */
  async connected(): Promise<Connection> {
    const failed = this.#failed;
    if (!this.#connection && this.#inUse && performance.now() >= (failed?.nextAt ?? 0))
      this.#connecting ??= this.#attempt(this.#inUse.signal).finally(() => (this.#connecting = undefined));
    if (!failed) await this.#connecting;
    if (this.#connection) return this.#connection;
    const { message = "the link has ended", isUnfit } = this.#failed ?? {};
    const { destination } = this.#options;
    throw new SiteError(`cannot ${isUnfit ? `use ${destination}` : `reach ${destination} over SSH`}: ${message}`);
  }

  async open(target: Target, signal: AbortSignal): Promise<Duplex> {
    const { session } = await withDeadline(Infinity, signal, () => this.connected());
    if (session.destroyed || session.closed) throw new SiteError("the SSH connection was lost");
    return openTarget(session, target, signal);
  }

  get #log(): Logger | undefined {
    return [...this.#users].at(-1)?.log;
  }

  #join(user: SiteContext): void {
    clearTimeout(this.#lingering);
    this.#inUse ??= childController();
    this.#users.add(user);
    onAbort(user.signal, () => {
      if (!this.#users.delete(user) || this.#users.size > 0) return;
      this.#lingering = setTimeout(() => {
        this.#inUse?.abort();
        this.#inUse = undefined;
      }, lingerMs).unref();
    });
  }

  /** Never rejects. */
  async #attempt(signal: AbortSignal): Promise<void> {
    try {
      const excess = this.#briefConnections - brief.spared;
      if (excess > 0) await sleep(backoffMs(retry, excess), signal);
      const logins = obtain(SshLink.#logins, this.way, () => new Logins(() => credentialsMark(this.#options)));
      this.#connection = await logins.attempt((loggedIn) => this.#connect(signal, loggedIn));
      this.#failed = undefined;
    } catch (error) {
      if (signal.aborted) return;
      const message = messageOf(error).replace(/\.$/, "");
      if (message !== this.#failed?.message)
        this.#log?.warn({ ssh: this.#options.destination, error: message }, "cannot reach a site");
      const count = error instanceof RefusedError ? 0 : (this.#failed?.count ?? 0) + 1;
      const waitMs = error instanceof RefusedError ? credentialsReviewMs : backoffMs(retry, count);
      this.#failed = { count, message, isUnfit: error instanceof UnfitError, nextAt: performance.now() + waitMs };
    }
  }

  async #connect(signal: AbortSignal, loggedIn: () => void): Promise<Connection> {
    const { destination, workDir } = this.#options;
    const log = this.#log;
    if (!log || signal.aborted) throw new Error("the link has ended");
    const kit = readKit(process.env);
    const ssh = spawnSsh(this.#options);
    const socket = (ssh.socket as Socket).on("error", () => {});
    const words: string[] = [];
    let [hasAnswered, silence] = [false, ""];
    createInterface(ssh.stderr as Readable).on("line", (line) => {
      if (line.trim() && !passOn(line, this.#log ?? log) && words.push(line.trim()) > mostWords) words.shift();
    });
    const end = (): void => ssh.kill("SIGKILL");
    const endForSilence = (): void => {
      silence = "the site has stopped answering";
      end();
    };
    const cause = ssh.ended.then(({ how }) => silence || words.join("; ").slice(-600) || `ssh ended with ${how}`);
    void cause.then(onAbort(signal, end));
    socket.setTimeout(loginSilenceMs, endForSilence);
    function answered(): void {
      hasAnswered = true;
      loggedIn();
      words.length = 0;
      socket.setTimeout(installSilenceMs);
    }

    try {
      const kitFolder = await startFarEnd({ shell: new RemoteShell(socket), kit, workDir, log, answered });
      const session = sessionOn(socket.setTimeout(0));
      const [connection, began] = [{ session, kitFolder }, performance.now()];
      holdLease(session, endForSilence);
      session
        .on("error", () => {})
        .once("close", () => {
          if (this.#connection === connection) this.#connection = undefined;
          this.#briefConnections = performance.now() - began < brief.ms ? this.#briefConnections + 1 : 0;
          end();
        });
      void cause.then((error) => {
        session.destroy();
        if (!signal.aborted) this.#log?.warn({ ssh: destination, error }, "the link to a site was lost");
      });
      return connection;
    } catch (error) {
      if (!(error instanceof ShellEndedError)) throw (end(), new UnfitError(messageOf(error)));
      const text = await cause;
      throw !hasAnswered && !silence && isRefusal(text) ? new RefusedError(text) : new Error(text);
    }
  }
}

/** The login has worked, but farlet's programs do not run there. */
class UnfitError extends Error {}
