/** A gateway's own `PodGateway`. */

import { randomInt } from "node:crypto";
import { formatAddress, parseCidr, sizeOf } from "../data/ip.ts";
import type { Node } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { gatewayRange, podGateways, type GatewaySpec } from "../pods/protocol/gateway.ts";

/** It is deleted with its node. */
export async function writeRecord(
  client: KubeClient,
  node: Node,
  spec: GatewaySpec,
  signal: AbortSignal,
): Promise<void> {
  const { name = "", uid = "" } = node.metadata ?? {};
  const metadata = { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] };
  const found = await client.find(podGateways, { name }, { signal });
  if (found) await client.update(podGateways, { metadata: { ...found.metadata, ...metadata }, spec }, { signal });
  else await client.create(podGateways, { metadata, spec }, { signal });
}

/** Keeps the address that the node had, or takes a free one. Of two that take the same, the later sees it and yields. */
export async function claimAddress(
  client: KubeClient,
  node: Node,
  spec: Omit<GatewaySpec, "address">,
  signal: AbortSignal,
): Promise<string> {
  const range = parseCidr(gatewayRange);
  const all = Array.from({ length: Number(sizeOf(range)) }, (_, index) =>
    formatAddress({ ...range, value: range.value + BigInt(index) }),
  );
  for (let written: string | undefined; ;) {
    const { items } = await client.list(podGateways, { signal });
    const own = items.find(({ metadata }) => metadata?.name === node.metadata?.name);
    const taken = new Set(items.filter((other) => other !== own).map((other) => other.spec.address));
    if (written && !taken.has(written)) return written;
    const free = all.filter((address) => !taken.has(address));
    if (free.length === 0) throw new Error(`other gateways have every address of ${gatewayRange}`);
    written = free.find((address) => address === own?.spec.address) ?? (free[randomInt(free.length)] as string);
    await writeRecord(client, node, { ...spec, address: written }, signal);
  }
}
