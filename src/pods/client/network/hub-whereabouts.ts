import { isLoopback } from "../../../data/ip.ts";
import type { HostNetwork } from "../../../site/host/identity.ts";
import type { TunnelSpec } from "../../protocol/network.ts";

export type Whereabouts = Pick<TunnelSpec["hub"], "addresses" | "host">;

/** Where jobs and gateways look for the hub. They try `preferred` first. */
export function hubWhereabouts(given: string | undefined, host: HostNetwork, preferred: string[]): Whereabouts {
  const own = [...new Set([...preferred, ...host.addresses])].filter((address) => !isLoopback(address));
  return { addresses: given ? [given] : own, host: host.identity };
}
