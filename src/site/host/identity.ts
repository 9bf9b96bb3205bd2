/** What farlet asks of a site's host itself. */

import { isIPv4 } from "node:net";
import { homedir, hostname, networkInterfaces, userInfo } from "node:os";
import { ignoringErrors } from "../../data/errors.ts";
import { isLoopback } from "../../data/ip.ts";
import { readIfExists } from "../../host/files.ts";
import { networkIdentity, ownSubnets } from "../../pods/supervisor/network/hub-addresses.ts";

export function account(): { user: string; uid: number | undefined; home: string; hostname: string; nodejs: string } {
  const { USER, LOGNAME } = process.env;
  const user = USER ?? LOGNAME ?? ignoringErrors(() => userInfo().username) ?? `${process.getuid?.()}`;
  return { user, uid: process.getuid?.(), home: homedir(), hostname: hostname(), nodejs: process.execPath };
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

/** The address of IPv4 at which sshd was called, or else this host's first. */
export function addressForSsh(): string {
  const called = process.env["SSH_CONNECTION"]?.split(" ")[2] ?? "";
  return [called, ...hostNetwork().addresses].find((one) => isIPv4(one) && !isLoopback(one)) ?? "127.0.0.1";
}
