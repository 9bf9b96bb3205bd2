import { childController } from "../async/abort.ts";
import { sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { HubSearch } from "../pods/supervisor/network/hub-search.ts";
import { hasSession, withoutPeer } from "../pods/supervisor/network/wireguard.ts";
import type { Hub } from "./hubs.ts";
import type { Link } from "./link.ts";

/** Short enough that a session is always renewed before it ends, whichever side began it. */
const keepaliveSeconds = 10;
const [pauseMs, sessionCheckMs] = [100, 5000];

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
  readonly #search = new HubSearch();

  constructor(link: Link, hub: Hub, onChange: () => void) {
    this.#link = link;
    this.#hub = hub;
    this.#onChange = onChange;
    this.#keeping = this.#keep();
  }

  /** A session outlasts a change of the hub's other addresses. */
  follow(hub: Hub): void {
    const session = ({ run, port, ranges, addresses }: Hub): string =>
      JSON.stringify([run, port, ranges, addresses.includes(this.#search.reached ?? "")]);
    if (session(hub) !== session(this.#hub)) this.#attempt.abort();
    this.#hub = hub;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#keeping;
    await this.#link.set(withoutPeer(this.#hub.publicKey));
  }

  async #keep(): Promise<void> {
    for (let rounds = 1; !this.#stopping.signal.aborted;) {
      const { signal } = (this.#attempt = childController(this.#stopping.signal));
      const failure = await this.#call(rounds, signal).then(() => undefined, messageOf);
      rounds = failure && !signal.aborted ? rounds + 1 : 1;
      // A hub learns a new key a moment after the first call.
      if (rounds > 2) this.#show(failure);
      if (failure) await sleep(pauseMs * Math.min(rounds, 10), signal);
      this.#attempt.abort();
    }
  }

  /** Resolves when a session has ended, and throws if the hub answers at no address. */
  async #call(number: number, signal: AbortSignal): Promise<void> {
    const { publicKey, ranges } = this.#hub;
    const failure = await this.#search.call(this.#link, this.#hub, { number, ranges, keepaliveSeconds, signal });
    if (failure) throw new Error(`its gateway ${failure}`);
    this.#show(undefined);
    while (!signal.aborted && hasSession(await this.#link.get(), publicKey)) await sleep(sessionCheckMs, signal);
  }

  #show(trouble: string | undefined): void {
    if (trouble === this.trouble) return;
    this.trouble = trouble;
    this.#onChange();
  }
}
