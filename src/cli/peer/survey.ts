/** What `peer` finds in the two clusters, and chooses from that. */

import { isIPv4 } from "node:net";
import { parseCidr, withinAny } from "../../data/ip.ts";
import { podCIDRsOf } from "../../kube/api/nodes.ts";
import { isTerminal } from "../../kube/api/pods.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Node } from "../../kube/api/types.ts";
import { isIPv4Range, surveyServices } from "../../pods/client/network/ranges.ts";
import { isRealNode } from "../../pods/protocol/gateway.ts";
import { homeNamespace } from "../../providers/cluster/keys.ts";
import { planTunnel, type SideFacts } from "../../providers/cluster/peering/plan.ts";
import { aliasRanges, blocksOf, widest } from "../../providers/cluster/peering/ranges.ts";
import { peeringLabel, type PeeringRecord, type SideRecord } from "../../providers/cluster/peering/record.ts";
import { isOurs } from "../../providers/cluster/remote/ownership.ts";
import { version } from "../../version.ts";
import type { Cluster } from "./clusters.ts";
import type { PeerOptions } from "./grammar.ts";
import { daemonSets } from "./objects.ts";

const firstPort = 51_850;

export interface Surveyed extends Cluster {
  nodes: Node[];
}

export async function survey(cluster: Cluster, signal: AbortSignal): Promise<Surveyed> {
  return { ...cluster, nodes: (await cluster.client.list(resources.nodes, { signal })).items };
}

export function realNodesOf({ nodes }: Surveyed): Node[] {
  return nodes.filter((node) => isRealNode(node) && node.metadata?.labels?.["kubernetes.io/os"] === "linux");
}

/** Throws unless the gateways would find each pod: on its node's `podCIDR`, or within the ranges that are given. */
async function surveySide(
  side: Surveyed,
  given: string[] | undefined,
  flag: string,
  signal: AbortSignal,
): Promise<SideRecord> {
  const { client, where } = side;
  const ranges = new Map(
    realNodesOf(side).map((node) => [node.metadata?.name, given ?? podCIDRsOf(node).filter(isIPv4Range)]),
  );
  const advice = given ? `add its range to ${flag}` : `name the ranges of all pods there with ${flag}`;
  const [bare] = [...ranges].find(([, own]) => own.length === 0) ?? [];
  if (bare) throw new Error(`the node ${bare} ${where} has no podCIDR of IPv4: ${advice}`);
  const holds = new Map(Array.from(ranges, ([node, own]) => [node, withinAny(own.map(parseCidr))]));
  const { items: pods } = await client.list(resources.pods, { signal });
  for (const { metadata, spec, status } of pods) {
    const address = status?.podIPs?.find(({ ip = "" }) => isIPv4(ip))?.ip;
    if (!address || spec.hostNetwork || isTerminal(status?.phase) || holds.get(spec.nodeName)?.(address) !== false)
      continue;
    const outside = given ? flag : "its node's podCIDR";
    throw new Error(
      `the pod ${metadata.namespace}/${metadata.name} ${where} has ${address}, outside ${outside}: ${advice}`,
    );
  }
  const isOfPods = withinAny((given ?? []).map(parseCidr));
  const within = realNodesOf(side).find(({ status }) => status?.addresses?.some(({ address }) => isOfPods(address)));
  if (within)
    throw new Error(
      `the node ${within.metadata?.name} ${where} has an address within ${flag}. If the two clusters' pods reach each other as they are, use --network direct`,
    );
  const { taken } = await surveyServices(client, signal);
  return {
    podRanges: given ? widest(given) : blocksOf([...ranges.values()].flat()),
    areGiven: given !== undefined,
    serviceRanges: taken.map(({ range }) => range),
  };
}

/** An earlier run's choices stay, unless a flag says otherwise. */
export async function surveyGateways(
  [home, remote]: [Surveyed, Surveyed],
  options: PeerOptions,
  { origin, before }: { origin: string; before: PeeringRecord["gateways"] },
  signal: AbortSignal,
): Promise<PeeringRecord["gateways"]> {
  const lists = await Promise.all([home, remote].map(({ client }) => client.list(daemonSets, { signal })));
  const others = lists
    .flatMap(({ items }) => items)
    .filter(({ metadata }) => metadata?.labels?.[peeringLabel] !== origin);
  const containers = others.flatMap(({ spec }) => spec?.template.spec.containers ?? []);
  const used = new Set(containers.flatMap(({ ports = [] }) => ports.map(({ hostPort }) => hostPort)));
  let port = options.port ?? before?.port ?? firstPort;
  if (options.port && used.has(port))
    throw new Error(`another DaemonSet has the host port ${port}: choose another --port`);
  while (used.has(port)) port++;
  const givenFor = (side: SideRecord | undefined): string[] | undefined =>
    side?.areGiven ? side.podRanges : undefined;
  const { homePodRanges = givenFor(before?.home), remotePodRanges = givenFor(before?.remote) } = options;
  const surveyed = {
    image: options.image ?? before?.image ?? `farlet:${version}`,
    port,
    home: await surveySide(home, homePodRanges, "--home-pod-ranges", signal),
    remote: await surveySide(remote, remotePodRanges, "--remote-pod-ranges", signal),
  };
  const sideOf = ({ nodes }: Surveyed, record: SideRecord): SideFacts => ({ record, nodes, pods: [], plan: undefined });
  const sides = { home: sideOf(home, surveyed.home), remote: sideOf(remote, surveyed.remote) };
  const chosen = options.aliasRange ?? before?.aliasRange;
  let failure: unknown;
  for (const aliasRange of chosen ? [chosen] : aliasRanges) {
    try {
      planTunnel({ ...sides, aliasRange, stored: undefined, ofOtherPeers: [] });
      return { ...surveyed, aliasRange };
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

/** The namespaces at home that cannot have their own name in the remote: it is somebody else's, or they have another. */
export async function clashingNamespaces(
  home: Cluster,
  remote: Cluster,
  origin: string,
  signal: AbortSignal,
): Promise<string[]> {
  const [{ items: here }, { items: there }] = await Promise.all([
    home.client.list(resources.namespaces, { signal }),
    remote.client.list(resources.namespaces, { signal }),
  ]);
  const clashing = there.flatMap((namespace) => {
    const { name, annotations } = namespace.metadata ?? {};
    const standsFor = annotations?.[homeNamespace];
    return !isOurs(origin, namespace) ? name : standsFor === name ? [] : standsFor;
  });
  return here.flatMap(({ metadata: { name = "" } = {} }) => (clashing.includes(name) ? name : []));
}
