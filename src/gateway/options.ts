export interface GatewayRanges {
  /** Of the cluster's real pods, for a network plugin that does not follow each node's `podCIDR`. */
  podRanges: string[];
  /** Those that hubs may have, beside their nodes' `podCIDR` and the ones that farlet chooses from. */
  hubRanges: string[];
}

export interface GatewayOptions extends GatewayRanges {
  node: string;
}

/** Of a gateway that joins two clusters. */
export interface TunnelOptions extends Pick<GatewayOptions, "node" | "podRanges"> {
  /** Its own, in the namespace of the peering. */
  pod: { namespace: string; name: string };
  port: number;
}
