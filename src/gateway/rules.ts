import { gatewayLink } from "../pods/protocol/gateway.ts";

export interface Routing {
  /** The gateway's own. */
  address: string;
  /** The ranges or addresses of this node's pods. */
  pods: readonly string[];
  /** The ranges of the hubs that it serves. */
  hubs: readonly string[];
}

/** An nftables set of ranges. */
export function rangeSet(name: string, ranges: readonly string[]): string {
  return `  set ${name} {
    type ipv4_addr; flags interval; auto-merge
    ${ranges.length > 0 ? `elements = { ${ranges.join(", ")} }` : ""}
  }`;
}

/** Rules that keep TCP's segments within the link's MTU. */
export function clampSegments(link: string): string {
  return ["iifname", "oifname"]
    .map((way) => `${way} "${link}" tcp flags syn tcp option maxseg size set rt mtu`)
    .join("\n    ");
}

/**
 * A hub's pods reach this node's pods and other hubs, and neither the node nor what lies beyond it.
 * Hubs take from this gateway only those addresses and its own, so any other source becomes that.
 * The first rule that binds a connection's source decides, so these come before a network plugin's masquerade.
 */
export function gatewayRules({ address, pods, hubs }: Routing): string {
  return `${rangeSet("served", [...pods, ...hubs])}
  chain to-source {
    type nat hook postrouting priority 90
    oifname "${gatewayLink}" ip saddr @served snat to ip saddr
    oifname "${gatewayLink}" snat to ${address}
  }
  chain passing {
    type filter hook forward priority -10
    ${clampSegments(gatewayLink)}
    iifname "${gatewayLink}" ip daddr != @served ct state != { established, related } drop
  }
  chain arriving {
    type filter hook input priority -10
    iifname "${gatewayLink}" ct state != { established, related } drop
  }
`;
}
