import { networkInterfaces } from "node:os";
import { isLoopback } from "../../../data/ip.ts";
import type { ProviderContext } from "../../../sdk/provider.ts";
import type { TunnelSpec } from "../../protocol/network.ts";
import { networkIdentity } from "../../supervisor/network/hub-addresses.ts";
import type { NetworkOptions } from "./options.ts";

function hostAddresses(hostIP: string): string[] {
  const own = Object.values(networkInterfaces()).flatMap((list = []) => list.filter(({ family }) => family === "IPv4"));
  const others = own.map(({ address }) => address).sort();
  return [...new Set([hostIP, ...others])].filter((address) => !isLoopback(address));
}

/** Where jobs and gateways look for the hub. */
export function hubWhereabouts({
  options,
  hostIP,
}: Pick<ProviderContext<NetworkOptions>, "options" | "hostIP">): Pick<TunnelSpec["hub"], "addresses" | "host"> {
  return { addresses: options.hub.address ? [options.hub.address] : hostAddresses(hostIP), host: networkIdentity() };
}
