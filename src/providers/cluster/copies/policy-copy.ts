/** A NetworkPolicy as it holds for our pods in the remote cluster. It selects and admits no pod of anybody else's. */

import {
  isTerminal,
  type Namespace,
  type NetworkPolicy,
  type NetworkPolicyPeer,
  type Pod,
  selects,
} from "../../../exports/kube.ts";
import { formatCidr, parseAddress, parseCidr } from "../../../exports/sdk.ts";
import { selectOurPods } from "../keys.ts";
import { remoteIpBlocks, type Remap } from "../remap.ts";

export interface PolicyView {
  origin: string;
  node: string;
  namespaces(): Promise<Namespace[]>;
  /** Those at home. It may give none where no address is published. */
  podsIn(namespace: string): Promise<Pod[]>;
  remoteNameOf(namespace: string): string | undefined;
  toRemote: Remap;
  aliases: Parameters<typeof remoteIpBlocks>[1];
}

const nameLabel = "kubernetes.io/metadata.name";

/** Our pods ask the remote's DNS, so a rule that lets them ask the one at home means that one. */
const clusterDns = { namespace: "kube-system", labels: { "k8s-app": "kube-dns" } };

async function peersFor(
  peer: NetworkPolicyPeer,
  own: string,
  isEgress: boolean,
  view: PolicyView,
): Promise<NetworkPolicyPeer[]> {
  if (peer.ipBlock) {
    const block = { cidr: parseCidr(peer.ipBlock.cidr), except: (peer.ipBlock.except ?? []).map(parseCidr) };
    return remoteIpBlocks(block, view.aliases).map(({ cidr, except }) => ({
      ipBlock: { cidr: formatCidr(cidr), except: [...new Set(except.map(formatCidr))] },
    }));
  }
  const { namespaceSelector, podSelector = {} } = peer;
  const selected =
    namespaceSelector &&
    (await view.namespaces()).filter(({ metadata }) => selects(namespaceSelector, metadata?.labels));
  const namespaces = selected?.map(({ metadata }) => metadata?.name ?? "") ?? [own];
  const named = (values: string[]): object => ({ matchExpressions: [{ key: nameLabel, operator: "In", values }] });
  const peers: NetworkPolicyPeer[] = [];

  const there = namespaces.flatMap((name) => view.remoteNameOf(name) ?? []).sort();
  if (there.length > 0)
    peers.push({ namespaceSelector: selected && named(there), podSelector: selectOurPods(podSelector, view.origin) });
  if (isEgress && namespaces.includes(clusterDns.namespace) && selects(podSelector, clusterDns.labels))
    peers.push({ namespaceSelector: named([clusterDns.namespace]), podSelector: { matchLabels: clusterDns.labels } });

  // No selector there finds a pod that runs elsewhere. One on its host's network shares its address with strangers.
  const pods = (await Promise.all(namespaces.map((name) => view.podsIn(name)))).flat();
  const addresses = pods
    .filter(({ spec, status }) => spec.nodeName !== view.node && !spec.hostNetwork && !isTerminal(status?.phase))
    .filter(({ metadata }) => selects(podSelector, metadata.labels))
    .flatMap(({ status }) => status?.podIPs ?? [])
    .flatMap(({ ip = "" }) => view.toRemote(ip) ?? []);
  for (const address of [...new Set(addresses)].sort())
    peers.push({ ipBlock: { cidr: `${address}/${parseAddress(address)?.bits}` } });
  return peers;
}

export async function policyCopy({ metadata, spec }: NetworkPolicy, view: PolicyView): Promise<NetworkPolicy> {
  async function rulesFor<Key extends "from" | "to", Rule extends Partial<Record<Key, readonly NetworkPolicyPeer[]>>>(
    rules: readonly Rule[] = [],
    key: Key,
  ): Promise<Rule[]> {
    const copies = rules.map(async (rule): Promise<Rule[]> => {
      if (!rule[key]?.length) return [rule];
      const translated = rule[key].map((peer) => peersFor(peer, metadata?.namespace ?? "", key === "to", view));
      const peers = (await Promise.all(translated)).flat();
      // A rule without peers would admit everybody.
      return peers.length > 0 ? [{ ...rule, [key]: peers }] : [];
    });
    return (await Promise.all(copies)).flat();
  }
  const [ingress, egress] = await Promise.all([rulesFor(spec?.ingress, "from"), rulesFor(spec?.egress, "to")]);
  return { spec: { ...spec, podSelector: selectOurPods(spec?.podSelector ?? {}, view.origin), ingress, egress } };
}
