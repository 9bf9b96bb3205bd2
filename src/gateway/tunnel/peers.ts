import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { hostAndPort } from "../../host/dial.ts";
import { type Settings, type TunnelControl, withoutPeer } from "../../pods/supervisor/network/wireguard.ts";
import { type Peer, probePort } from "./layout.ts";

// These count probes and not time, so that a pause of this process takes no peer for silent.
const silentAfter = 7;
/** A new peer may not have its plan yet. */
const newSilentAfter = 12;
/** WireGuard alone would stay with a session, and an address, that the peer no longer has. */
const callAgainEvery = 4;

const [question, answer] = ["?", "!"];

interface Probed extends Peer {
  /** The probes since its last answer, and since any packet of it. */
  unanswered: number;
  unheard: number;
  hasAnswered: boolean;
  /** How often it has been called anew. */
  calls: number;
}

/** A gateway's WireGuard peers. It probes each through the tunnel, which also keeps a NAT's mapping open. */
export class Peers {
  readonly #link: TunnelControl;
  /** By address. */
  #peers = new Map<string, Probed>();
  #socket: Socket | undefined;
  readonly #onChange: () => void;

  constructor(link: TunnelControl, onChange: () => void) {
    [this.#link, this.#onChange] = [link, onChange];
  }

  get hears(): Record<string, boolean> {
    const verdicts = [...this.#peers.values()].flatMap(({ publicKey, unanswered, hasAnswered }) => {
      const isSilent = unanswered >= (hasAnswered ? silentAfter : newSilentAfter);
      return isSilent || hasAnswered ? [[publicKey, !isSilent] as const] : [];
    });
    return Object.fromEntries(verdicts);
  }

  /** A peer that stays keeps its session, and the endpoint at which it was last heard. */
  async follow(address: string, wanted: readonly Peer[]): Promise<void> {
    if (this.#socket?.address().address !== address) await this.#listen(address);
    const before = new Map(Array.from(this.#peers.values(), (peer) => [peer.publicKey, peer]));
    const settings = wanted.flatMap((peer) => {
      const known = before.get(peer.publicKey);
      return !known ? settingsOf(peer, 0) : isDeepStrictEqual(known.allowed, peer.allowed) ? [] : settingsOf(peer);
    });
    const kept = new Set(wanted.map(({ publicKey }) => publicKey));
    const gone = [...before.keys()].filter((key) => !kept.has(key));
    if (gone.length + settings.length > 0) await this.#link.set([...gone.flatMap(withoutPeer), ...settings]);
    const probed = (peer: Peer): Probed =>
      Object.assign(before.get(peer.publicKey) ?? { unanswered: 0, unheard: 0, hasAnswered: false, calls: 0 }, peer);
    this.#peers = new Map(wanted.map((peer) => [peer.address, probed(peer)]));
    for (const peer of wanted) if (!before.has(peer.publicKey)) this.#send(question, peer.address);
  }

  /** Called once a second, and never during `follow`. */
  async probe(): Promise<void> {
    const before = this.hears;
    for (const peer of this.#peers.values()) {
      peer.unanswered++;
      // The first calls may have come before the peer had its plan.
      if (++peer.unheard % callAgainEvery === 0 || (!peer.hasAnswered && peer.unheard > 1 && peer.calls < 2))
        await this.#link.set([...withoutPeer(peer.publicKey), ...settingsOf(peer, ++peer.calls)]);
      this.#send(question, peer.address);
    }
    if (!isDeepStrictEqual(before, this.hears)) this.#onChange();
  }

  close(): void {
    this.#socket?.close();
    this.#socket = undefined;
  }

  async #listen(address: string): Promise<void> {
    this.close();
    const socket = createSocket("udp4");
    await once(socket.bind(probePort, address), "listening").catch((error: unknown) => {
      socket.close();
      throw error;
    });
    socket.on("error", () => {});
    socket.on("message", (message, from) => this.#heard(message.toString(), this.#peers.get(from.address)));
    this.#socket = socket;
  }

  #heard(message: string, peer: Probed | undefined): void {
    if (!peer) return;
    peer.unheard = 0;
    if (message === question) return this.#send(answer, peer.address);
    const isNews = !peer.hasAnswered || peer.unanswered >= silentAfter;
    Object.assign(peer, { unanswered: 0, hasAnswered: true });
    if (isNews) this.#onChange();
  }

  /** One that cannot be sent goes unanswered. */
  #send(message: string, address: string): void {
    this.#socket?.send(message, probePort, address, () => {});
  }
}

/** `turn` picks one of its endpoints. */
function settingsOf({ publicKey, endpoints, allowed }: Peer, turn?: number): Settings {
  const endpoint = turn === undefined ? undefined : endpoints[turn % endpoints.length];
  return [
    ["public_key", publicKey],
    ...(endpoint ? ([["endpoint", hostAndPort(endpoint.address, endpoint.port)]] satisfies Settings) : []),
    ["replace_allowed_ips", true],
    ...allowed.map((range): Settings[number] => ["allowed_ip", range]),
  ];
}
