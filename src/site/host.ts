/** What farlet asks of a site's host itself. */

import { homedir, networkInterfaces, userInfo } from "node:os";
import { ignoringErrors } from "../data/errors.ts";
import { readIfExists } from "../host/files.ts";
import { networkIdentity, ownSubnets } from "../pods/supervisor/network/hub-addresses.ts";

export function account(): { user: string; home: string; nodejs: string } {
  const { USER, LOGNAME } = process.env;
  const user = USER ?? LOGNAME ?? ignoringErrors(() => userInfo().username) ?? `${process.getuid?.()}`;
  return { user, home: homedir(), nodejs: process.execPath };
}

export interface HostNetwork {
  /** The same for all processes that share one loopback. */
  identity: string;
  /** Of IPv4, in order. */
  addresses: string[];
  subnets: string[];
  /** As /proc/net/route has them. */
  routes: string;
}

export function hostNetwork(): HostNetwork {
  const links = Object.values(networkInterfaces()).flatMap((list = []) => list);
  return {
    identity: networkIdentity(),
    addresses: links.flatMap(({ family, address }) => (family === "IPv4" ? address : [])).sort(),
    subnets: ownSubnets(),
    routes: readIfExists("/proc/net/route") ?? "",
  };
}
