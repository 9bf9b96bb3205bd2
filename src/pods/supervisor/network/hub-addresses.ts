/** Where a job looks for its hub. */

import { readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { isLoopback, parseCidr, withinAny } from "../../../data/ip.ts";
import { bootId } from "../../../host/process-identity.ts";
import type { TunnelSpec } from "../../protocol/network.ts";

/** The same for all processes that share one loopback. */
export function networkIdentity(): string {
  return `${bootId()} ${readlinkSync("/proc/self/ns/net")}`;
}

/** The subnets of this host's links, but for its loopback. */
export function ownSubnets(): string[] {
  return Object.values(networkInterfaces()).flatMap((list = []) =>
    list.flatMap(({ cidr, internal }) => (cidr && !internal ? cidr : [])),
  );
}

/** The hub's addresses, those in a subnet of this host's first. */
export function hubCandidates({ addresses, host }: TunnelSpec["hub"], here: string, subnets: string[]): string[] {
  if (host === here) return ["127.0.0.1"];
  const isNear = withinAny(subnets.map(parseCidr));
  return addresses.filter((address) => !isLoopback(address)).sort((a, b) => Number(isNear(b)) - Number(isNear(a)));
}
