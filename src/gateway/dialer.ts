import { lookup } from "node:dns/promises";
import { childController } from "../async/abort.ts";
import { backoffMs, sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { hostAndPort } from "../host/dial.ts";
import { sessionSeconds } from "../pods/protocol/gateway.ts";
import { hubCandidates, networkIdentity, ownSubnets } from "../pods/supervisor/network/hub-addresses.ts";
import type { Settings } from "../pods/supervisor/network/wireguard.ts";
import type { Hub } from "./hubs.ts";
import type { Link } from "./link.ts";

/** Short enough that a session is always renewed before it ends, whichever side began it. */
const keepaliveSeconds = 10;
/** How long each of a hub's addresses gets for a handshake, round by round. */
const handshakeWait = { initialMs: 1000, maxMs: 8000 };
const [handshakeCheckMs, sessionCheckMs] = [100, 5000];

/** Keeps a session with one hub, at whichever of its addresses answers. */
export class Dialer {
  /** Undefined while the hub answers. */
  trouble: string | undefined = "its gateway is calling the hub";
  #hub: Hub;
  readonly #link: Link;
  readonly #onChange: () => void;
  readonly #stopping = new AbortController();
  #attempt = new AbortController();
  readonly #keeping: Promise<void>;
  /** The address at which the hub last answered. */
  #reached: string | undefined;

  constructor(link: Link, hub: Hub, onChange: () => void) {
    this.#link = link;
    this.#hub = hub;
    this.#onChange = onChange;
    this.#keeping = this.#keep();
  }

  /** A session outlasts a change of the hub's other addresses. */
  follow(hub: Hub): void {
    const session = ({ run, port, ranges, addresses }: Hub): string =>
      JSON.stringify([run, port, ranges, addresses.includes(this.#reached ?? "")]);
    if (session(hub) !== session(this.#hub)) this.#attempt.abort();
    this.#hub = hub;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#keeping;
    await this.#link.set(this.#removal);
  }

  get #removal(): Settings {
    return [
      ["public_key", this.#hub.publicKey],
      ["remove", true],
    ];
  }

  async #keep(): Promise<void> {
    for (let rounds = 1; !this.#stopping.signal.aborted;) {
      const { signal } = (this.#attempt = childController(this.#stopping.signal));
      const waitMs = backoffMs(handshakeWait, rounds, 0);
      const failure = await this.#call(waitMs, signal).then(() => undefined, messageOf);
      rounds = failure && !signal.aborted ? rounds + 1 : 1;
      // A hub learns a new key a moment after the first call.
      if (rounds > 2) this.#show(failure);
      if (failure) await sleep(handshakeCheckMs * Math.min(rounds, 10), signal);
      this.#attempt.abort();
    }
  }

  /** Resolves when a session has ended, and throws if the hub answers at no address. */
  async #call(waitMs: number, signal: AbortSignal): Promise<void> {
    const { publicKey, port, ranges } = this.#hub;
    const candidates = hubCandidates(this.#hub, networkIdentity(), ownSubnets());
    for (const candidate of new Set([...candidates.filter((one) => one === this.#reached), ...candidates])) {
      const found = await lookup(candidate).catch(() => undefined);
      if (signal.aborted) return;
      if (!found) continue;
      // A new peer greets at once, while one that has a session would trust it for minutes.
      await this.#link.set([
        ...this.#removal,
        ["public_key", publicKey],
        ["endpoint", hostAndPort(found.address, port)],
        ...ranges.map((range): Settings[number] => ["allowed_ip", range]),
        ["persistent_keepalive_interval", keepaliveSeconds],
      ]);
      for (const endAt = performance.now() + waitMs; !signal.aborted && performance.now() < endAt;) {
        await sleep(handshakeCheckMs, signal);
        if (!(await this.#hasSession())) continue;
        this.#reached = candidate;
        this.#show(undefined);
        while (!signal.aborted && (await this.#hasSession())) await sleep(sessionCheckMs, signal);
        return;
      }
    }
    const where = candidates.length > 0 ? `on UDP port ${port} of ${candidates.join(", ")}` : "at any address";
    throw new Error(`its gateway does not reach the hub ${where}: set hub.address and hub.port to what it does reach`);
  }

  async #hasSession(): Promise<boolean> {
    const { shakenAt = 0 } = (await this.#link.get()).peers.get(this.#hub.publicKey) ?? {};
    return Date.now() / 1000 - shakenAt < sessionSeconds;
  }

  #show(trouble: string | undefined): void {
    if (trouble === this.trouble) return;
    this.trouble = trouble;
    this.#onChange();
  }
}
