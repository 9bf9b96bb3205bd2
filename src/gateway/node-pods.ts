/** The addresses of a node's pods, for a network plugin that ignores `podCIDR`. */

import { isIPv4 } from "node:net";
import { isTerminal } from "../kube/api/pods.ts";
import * as resources from "../kube/api/resources.ts";
import type { Pod } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { Informer } from "../kube/runtime/informer.ts";
import type { Logger } from "../telemetry/log.ts";

function addressPartOf({ metadata, spec, status }: Pod): Pod {
  const podIPs = spec.hostNetwork || isTerminal(status?.phase) ? [] : status?.podIPs;
  return { metadata: { ...metadata, labels: {}, annotations: {} }, spec: { containers: [] }, status: { podIPs } };
}

export function podsOfNode(client: KubeClient, node: string, log: Logger, onChange: () => void): Informer<Pod> {
  const selection = { fieldSelector: `spec.nodeName=${node}`, fromWatchCache: true, transform: addressPartOf };
  return new Informer(client, resources.pods, { ...selection, log, onChange, onDelete: onChange });
}

export function addressesIn(pods: Informer<Pod> | undefined): string[] {
  const addresses = (pods?.values() ?? []).flatMap(({ status }) => status?.podIPs ?? []);
  return [...new Set(addresses.flatMap(({ ip = "" }) => (isIPv4(ip) ? ip : [])))].sort();
}
