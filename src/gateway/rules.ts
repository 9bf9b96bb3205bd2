import { gatewayLink } from "../pods/protocol/gateway.ts";

export interface Routing {
  /** The gateway's own. */
  address: string;
  /** The ranges or addresses of this node's pods. */
  pods: readonly string[];
  /** The ranges of the hubs that it serves. */
  hubs: readonly string[];
}

/** Naming the table first lets this delete it whether or not it is there. */
export const noRules = "table ip farlet-gateway\ndelete table ip farlet-gateway\n";

/**
 * A hub's pods reach this node's pods and other hubs, and neither the node nor what lies beyond it.
 * Hubs take from this gateway only those addresses and its own, so any other source becomes that.
 * The first rule that binds a connection's source decides, so these come before a network plugin's masquerade.
 */
export function gatewayRules({ address, pods, hubs }: Routing): string {
  const served = [...pods, ...hubs];
  return `${noRules}table ip farlet-gateway {
  set served {
    type ipv4_addr; flags interval; auto-merge
    ${served.length > 0 ? `elements = { ${served.join(", ")} }` : ""}
  }
  chain to-source {
    type nat hook postrouting priority 90
    oifname "${gatewayLink}" ip saddr @served snat to ip saddr
    oifname "${gatewayLink}" snat to ${address}
  }
  chain passing {
    type filter hook forward priority -10
    iifname "${gatewayLink}" tcp flags syn tcp option maxseg size set rt mtu
    oifname "${gatewayLink}" tcp flags syn tcp option maxseg size set rt mtu
    iifname "${gatewayLink}" ip daddr != @served ct state != { established, related } drop
  }
  chain arriving {
    type filter hook input priority -10
    iifname "${gatewayLink}" ct state != { established, related } drop
  }
}
`;
}
