/** A pod's resolv.conf, which is made on the host that runs it, from that host's own. */

import { isIPv4 } from "node:net";
import { isLoopback } from "../../../data/ip.ts";
import { readIfExists } from "../../../host/files.ts";
import { routerAddress, uplinkNetwork, type ResolverSpec } from "../../protocol/network.ts";

/** The limits of the kubelet, which are those of the C library. */
const [mostServers, mostSearches] = [3, 32];

export function hostResolverFile(): string {
  return readIfExists("/etc/resolv.conf") ?? "";
}

function parse(file: string): Omit<ResolverSpec, "asks" | "firstSearches"> {
  const lines = file.split("\n").map((line) =>
    line
      .replace(/[#;].*/, "")
      .trim()
      .split(/\s+/),
  );
  const of = (...keywords: string[]): string[][] =>
    lines.flatMap(([first = "", ...rest]) => (keywords.includes(first) ? [rest] : []));
  return {
    nameservers: of("nameserver").flatMap((words) => words.slice(0, 1)),
    searches: (of("search", "domain").at(-1) ?? []).flatMap((domain) => domain.replace(/\.$/, "") || []),
    options: of("options").flat(),
  };
}

/** The host's name servers, as they are reached from behind an uplink. That leads to the first, whatever its address. */
export function hostNameServers(file = hostResolverFile()): string[] {
  const servers = parse(file).nameservers.filter((server) => isIPv4(server));
  const direct = servers.filter((server) => !isLoopback(server) && server !== "0.0.0.0");
  return direct.length > 0 && direct[0] === servers[0] ? direct : [uplinkNetwork.resolver, ...direct];
}

export function resolverFile({ asks, ...own }: ResolverSpec, hostFile: string, hasOwnNetwork: boolean): string {
  const host = parse(asks === "nobody" ? "" : hostFile);
  if (asks === "cluster") [host.nameservers, host.options] = [[routerAddress], ["ndots:5"]];
  else if (asks === "host" && hasOwnNetwork) host.nameservers = hostNameServers(hostFile);
  const searches = [...new Set([...own.firstSearches, ...host.searches, ...own.searches])].slice(0, mostSearches);
  const servers = [...new Set([...host.nameservers, ...own.nameservers])].slice(0, mostServers);
  const options = new Map([...host.options, ...own.options].map((option) => [option.split(":")[0], option]));
  return [
    searches.length > 0 ? `search ${searches.join(" ")}\n` : "",
    ...servers.map((server) => `nameserver ${server}\n`),
    options.size > 0 ? `options ${[...options.values()].join(" ")}\n` : "",
  ].join("");
}
