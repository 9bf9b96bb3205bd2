import { isLoopback } from "../../../data/ip.ts";
import type { HostNetwork } from "../../../site/host.ts";
import type { TunnelSpec } from "../../protocol/network.ts";
import type { NetworkOptions } from "./options.ts";

export type Whereabouts = Pick<TunnelSpec["hub"], "addresses" | "host">;

/** Where jobs and gateways look for the hub. They try `preferred` first. */
export function hubWhereabouts({ hub }: NetworkOptions, host: HostNetwork, preferred: string[]): Whereabouts {
  const own = [...new Set([...preferred, ...host.addresses])].filter((address) => !isLoopback(address));
  return { addresses: hub.address ? [hub.address] : own, host: host.identity };
}
