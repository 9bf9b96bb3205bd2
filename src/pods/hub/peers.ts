import { constants } from "node:os";
import pLimit from "p-limit";
import type { HubConfig } from "../protocol/hub.ts";
import { endProcess, HelperRefusedError, type HelperPlace } from "../supervisor/network/helper.ts";
import type { NetworkNamespace } from "../supervisor/network/namespace.ts";
import {
  hasSession,
  keepaliveSeconds,
  WireGuard,
  withoutPeer,
  type Settings,
} from "../supervisor/network/wireguard.ts";
import type { Records } from "./records.ts";

export const peersLink = "peers0";

type Wanted = NonNullable<HubConfig["tunnel"]>;

/** A key that no peer has: the curve's base point. */
const nobody = "09".padEnd(64, "0");

function without(ranges: readonly string[] = [], others: readonly string[] = []): string[] {
  const known = new Set(others);
  return ranges.filter((range) => !known.has(range));
}

function allowing(range: string): Settings[number] {
  return ["allowed_ip", range];
}

/** What takes a tunnel's peers from `before` to `after`. One that has a known endpoint is greeted at once. */
export function peerChanges(
  before: Wanted["peers"],
  after: Wanted["peers"],
  endpoints: Record<string, string>,
): Settings {
  const settings: Settings = [];
  for (const key of Object.keys(before)) if (!after[key]) settings.push(...withoutPeer(key));
  const lost = Object.entries(after).flatMap(([key, ranges]) => without(before[key], ranges));
  // Replacing a peer's ranges would drop the packets of those that stay, for a moment. A range can only be taken away.
  if (lost.length > 0) settings.push(["public_key", nobody], ...lost.map(allowing), ...withoutPeer(nobody));
  for (const [key, ranges] of Object.entries(after)) {
    const gained = without(ranges, before[key]);
    if (before[key] && gained.length === 0) continue;
    settings.push(["public_key", key], ...gained.map(allowing));
    const endpoint = before[key] ? undefined : endpoints[key];
    if (endpoint) settings.push(["endpoint", endpoint], ["persistent_keepalive_interval", keepaliveSeconds]);
  }
  return settings;
}

/** The hub's end of the tunnels. Peers call it, so it alone needs an open port. */
export class Peers {
  readonly tunnel: WireGuard;
  port: number | undefined;
  /** The keys of the gateways that it has a session with. Undefined while wireguard-go does not say. */
  heard: string[] | undefined;
  readonly #records: Records;
  #wanted: Wanted | undefined;
  /** What wireguard-go has. Undefined if that is not known. */
  #present: Wanted["peers"] | undefined;
  readonly #inTurn = pLimit(1);

  constructor(namespace: NetworkNamespace, place: HelperPlace, records: Records) {
    this.tunnel = new WireGuard(peersLink, namespace, place, { inJob: false });
    this.#records = records;
  }

  async configure(wanted: Wanted): Promise<void> {
    const before = this.#wanted;
    this.#wanted = wanted;
    const isOther = wanted.privateKey !== before?.privateKey || (wanted.isFixed && wanted.port !== before.port);
    if (before && isOther) await this.tunnel.helper.stop();
    this.tunnel.run(wanted.program, () => this.#inTurn(() => this.#begin()));
    // A process that does not serve is given the latest when it does.
    await this.#inTurn(() => this.#update()).catch(() => {});
  }

  /** Closes the port, also that of an earlier hub's wireguard-go. */
  async close(): Promise<void> {
    const { helper } = this.tunnel;
    await helper.stop();
    const left = this.#records.get(helper.name);
    if (left) await endProcess(left);
    [this.#wanted, this.#present, this.port, this.heard] = [undefined, undefined, undefined, undefined];
  }

  /** Notes who is heard, and where. A wireguard-go that was started again would otherwise wait until each peer notices. */
  async observe(): Promise<void> {
    const state = this.tunnel.helper.pid ? await this.tunnel.get().catch(() => undefined) : undefined;
    this.heard = state && this.#wanted?.gateways?.filter((key) => hasSession(state, key));
    if (!state) return;
    const { peers } = state;
    const known = this.#records.endpoints;
    const entries = Object.keys(this.#wanted?.peers ?? {}).map((key) => [key, peers.get(key)?.endpoint ?? known[key]]);
    this.#records.endpoints = Object.fromEntries(entries.filter(([, endpoint]) => endpoint)) as Record<string, string>;
  }

  async #begin(): Promise<void> {
    const { privateKey, port, isFixed } = this.#wanted as Wanted;
    const { tunnel } = this;
    this.#present = undefined;
    await tunnel.set([["private_key", privateKey]]);
    // It binds a port only once it has seen that its link is up, and would not say then that the port is taken.
    const state = await tunnel.get();
    if (state.port === 0) throw new Error("it has not opened its port");
    if (port !== 0 && port !== state.port) await this.#listen(port, isFixed);
    this.port = (await tunnel.get()).port;
    this.#present = Object.fromEntries(Array.from(state.peers, ([key, { allowed }]) => [key, allowed]));
    await this.#update();
  }

  async #listen(port: number, isFixed: boolean): Promise<void> {
    try {
      await this.tunnel.set([["listen_port", port]]);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).errno !== -constants.errno.EADDRINUSE) throw error;
      await this.tunnel.set([["listen_port", 0]]);
      if (isFixed)
        throw new HelperRefusedError(`UDP port ${port} cannot be opened: end what has it, or change hub.port`);
    }
  }

  async #update(): Promise<void> {
    const [before, after] = [this.#present, this.#wanted?.peers ?? {}];
    const changes = before ? peerChanges(before, after, this.#records.endpoints) : [];
    if (changes.length === 0) return;
    await this.tunnel.set(changes);
    this.#present = after;
  }
}
