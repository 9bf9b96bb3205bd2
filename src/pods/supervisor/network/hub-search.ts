import { lookup } from "node:dns/promises";
import { backoffMs, sleep } from "../../../async/time.ts";
import { hostAndPort } from "../../../host/dial.ts";
import type { TunnelSpec } from "../../protocol/network.ts";
import { hubCandidates, networkIdentity, ownSubnets } from "./hub-addresses.ts";
import { hasSession, withoutPeer, type Settings, type TunnelControl } from "./wireguard.ts";

/** How long each of the hub's addresses gets for a handshake, round by round. */
const handshakeWait = { initialMs: 1000, maxMs: 8000 };

export interface Round {
  /** From 1. */
  number: number;
  /** What lies behind the hub. */
  ranges: readonly string[];
  keepaliveSeconds: number;
  signal: AbortSignal;
}

/** Finds the address at which a hub answers, for a job or a gateway. */
export class HubSearch {
  /** Where it last answered, which is tried first. */
  reached: string | undefined;

  /** Makes the hub a peer of the tunnel. If no address answers, it says so, in words that follow the caller's name. */
  async call(tunnel: TunnelControl, hub: TunnelSpec["hub"], round: Round): Promise<string | undefined> {
    const { publicKey, port } = hub;
    const { number, ranges, keepaliveSeconds, signal } = round;
    const candidates = hubCandidates(hub, networkIdentity(), ownSubnets());
    for (const candidate of new Set([...candidates.filter((one) => one === this.reached), ...candidates])) {
      const found = await lookup(candidate).catch(() => undefined);
      signal.throwIfAborted();
      if (!found) continue;
      // A new peer greets at once. One with a new address would wait 5 s, and one with a session would trust it for minutes.
      await tunnel.set([
        ...withoutPeer(publicKey),
        ["public_key", publicKey],
        ["endpoint", hostAndPort(found.address, port)],
        ...ranges.map((range): Settings[number] => ["allowed_ip", range]),
        ["persistent_keepalive_interval", keepaliveSeconds],
      ]);
      const endAt = performance.now() + backoffMs(handshakeWait, number, 0);
      for (let waitMs = 2; performance.now() < endAt; waitMs = Math.min(1.5 * waitMs, 200)) {
        await sleep(waitMs, signal);
        signal.throwIfAborted();
        if (!hasSession(await tunnel.get(), publicKey)) continue;
        this.reached = candidate;
        return undefined;
      }
    }
    const where = candidates.length > 0 ? `on UDP port ${port} of ${candidates.join(", ")}` : "at any address";
    return `does not reach the hub ${where}: set hub.address and hub.port to what it does reach`;
  }
}
