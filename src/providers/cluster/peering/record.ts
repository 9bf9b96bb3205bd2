/** What `farlet peer` leaves for farlet: a Secret at home, with the remote's credential and what it found there. */

import { z } from "zod";
import { type KubeClient, type ObjectRef, resources, type Secret } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";

/** With the node's name, the peering's namespace at home. With the origin, that in the remote. */
export const peeringPrefix = "farlet-peer-";
export const recordName = "peering";
/** In the remote. */
export const accountName = "farlet";
/** On all that a peering is made of, on both sides. Its value is the origin. */
export const peeringLabel = "cluster.farlet.io/peering";

const side = z.object({
  /** What `peer` has shown to the administrator. Only these may be seen without an alias. */
  podRanges: z.array(z.cidrv4()),
  /** The network plugin ignores `podCIDR`, so these were given, and no node adds to them. */
  areGiven: z.boolean(),
  serviceRanges: z.array(z.cidrv4()),
});

const record = z.object({
  version: z.literal(1),
  remote: z.object({
    id: z.string(),
    /** The administrator's, for `farlet unpeer`. */
    context: z.string(),
    server: z.string(),
    ca: z.string().optional(),
    tlsServerName: z.string().optional(),
    insecureSkipTlsVerify: z.boolean().optional(),
    proxy: z.string().optional(),
  }),
  tokenSeconds: z.int(),
  /** With `network: gateway`. */
  gateways: z.object({ image: z.string(), port: z.int(), aliasRange: z.cidrv4(), home: side, remote: side }).optional(),
});

export type PeeringRecord = z.infer<typeof record>;
export type SideRecord = z.infer<typeof side>;

export function recordRef(node: string): Required<ObjectRef> {
  return { namespace: `${peeringPrefix}${node}`, name: recordName };
}

export function recordData(made: PeeringRecord, token: string): Record<string, string> {
  return { "peering.json": Buffer.from(JSON.stringify(made)).toString("base64"), token: btoa(token) };
}

export function recordIn({ metadata, data = {} }: Secret): PeeringRecord & { token: string } {
  const [text, token = ""] = ["peering.json", "token"].map((key) => Buffer.from(data[key] ?? "", "base64").toString());
  const found = record.safeParse(parseJson(text)).data;
  if (found) return { ...found, token };
  throw new Error(`the Secret ${metadata?.namespace}/${metadata?.name} is damaged, or of a later version of farlet`);
}

export async function findRecord(
  home: KubeClient,
  node: string,
  signal: AbortSignal,
): Promise<(PeeringRecord & { token: string }) | undefined> {
  const secret = await home.find(resources.secrets, recordRef(node), { signal });
  return secret && recordIn(secret);
}

export async function readRecord(
  home: KubeClient,
  node: string,
  signal: AbortSignal,
): Promise<PeeringRecord & { token: string }> {
  const found = await findRecord(home, node, signal);
  if (found) return found;
  const { namespace, name } = recordRef(node);
  throw new Error(`${home.server.origin} has no Secret ${namespace}/${name}: run "farlet peer" for ${node} again`);
}
