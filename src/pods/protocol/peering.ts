/**
 * What farlet and the gateways of a peering tell one another, through each cluster's API server. One gateway on each
 * side is its border. The others call their border, and the two borders call each other.
 */

import { isIP } from "node:net";
import { z } from "zod";
import { parseJson } from "../../data/parse-json.ts";
import type { ConfigMap, Pod } from "../../kube/api/types.ts";

/** The name of the gateways' DaemonSet, of their account, and of the ConfigMap with their plan. */
export const tunnelName = "tunnel";
export const planKey = "plan.json";
/** On a gateway's pod: its `TunnelReport`, in JSON. */
export const reportAnnotation = "cluster.farlet.io/tunnel";

// These end up in nftables's rules and wireguard-go's settings.
const publicKey = z.string().regex(/^[0-9a-f]{64}$/);
const range = z.cidrv4();
const port = z.int().min(1).max(65_535);
const endpoint = z.object({ address: z.string().refine((text) => isIP(text) !== 0 && !text.includes("%")), port });

const tunnelReport = z.object({
  version: z.literal(1),
  publicKey,
  port,
  /** What its node has routes to, other than through this tunnel. */
  routed: z.array(range),
  /** The addresses of its node's pods, where the network plugin ignores `podCIDR`. */
  pods: z.array(z.ipv4()),
  /** By public key: whether that peer answers. A new one has some time before it counts as silent. */
  hears: z.record(publicKey, z.boolean()),
  trouble: z.string().max(1000).optional(),
});

const tunnelPlan = z.object({
  version: z.literal(1),
  /** Has the gateways' own addresses: those of home in its first half. */
  transit: range,
  /** This side's pod ranges, and where the other side sees each. */
  ranges: z.array(z.object({ cidr: range, seenAs: range })),
  /** The node of this side's border. */
  border: z.string().optional(),
  gateways: z.array(z.object({ node: z.string(), publicKey, endpoint, address: z.ipv4(), pods: z.array(range) })),
  /** Where the other side's pods and gateways are seen here. */
  farRanges: z.array(range),
  farBorder: z.object({ publicKey, endpoints: z.array(endpoint), address: z.ipv4() }).optional(),
});

export type TunnelAddress = z.infer<typeof endpoint>;
export type TunnelReport = z.infer<typeof tunnelReport>;
export type TunnelPlan = z.infer<typeof tunnelPlan>;

export function reportOf({ metadata }: Pod): TunnelReport | undefined {
  return tunnelReport.safeParse(parseJson(metadata.annotations?.[reportAnnotation])).data;
}

export function planOf(stored: ConfigMap | undefined): TunnelPlan | undefined {
  return tunnelPlan.safeParse(parseJson(stored?.data?.[planKey])).data;
}

export function tunnelAddressOf(address: string, udpPort: number): TunnelAddress | undefined {
  return endpoint.safeParse({ address, port: udpPort }).data;
}
