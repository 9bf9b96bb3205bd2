/** What `peer` is going to make. Working it out changes nothing. */

import { builtIn } from "../../app/built-in.ts";
import { type Config, isPeered } from "../../config/config.ts";
import { type EntryEdit, withEntryEdit } from "../../config/edit-entries.ts";
import { readConfigText, resolveConfigText } from "../../config/file.ts";
import { isDnsLabel } from "../../kube/api/names.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { proxyFromEnvironment } from "../../kube/client/connection/proxy.ts";
import { isServed } from "../../kube/client/custom-resources.ts";
import { originOf } from "../../providers/cluster/keys.ts";
import { recordedPeering } from "../../providers/cluster/node/describe.ts";
import { type TunnelEndpoint, tunnelEndpoints } from "../../providers/cluster/node/kinds.ts";
import type { ClusterOptions } from "../../providers/cluster/options.ts";
import { findRecord, peeringLabel, peeringPrefix, type PeeringRecord } from "../../providers/cluster/peering/record.ts";
import type { PeerOptions } from "./grammar.ts";
import { homeObjects, remoteObjects } from "./objects.ts";
import { clashingNamespaces, realNodesOf, type Surveyed, surveyGateways } from "./survey.ts";

const defaultTokenSeconds = 30 * 86_400;
const gatewayFlags = {
  image: "--image",
  port: "--port",
  aliasRange: "--alias-range",
  homePodRanges: "--home-pod-ranges",
  remotePodRanges: "--remote-pod-ranges",
};

export interface PeeringPlan {
  node: string;
  origin: string;
  /** For the entry in the configuration. */
  keys: NonNullable<EntryEdit["keys"]>;
  options: ClusterOptions;
  record: PeeringRecord;
  objects: Record<"home" | "remote", KubeObject[]>;
  /** Why there is no network, if the user has not chosen that. */
  whyNoNetwork: string | undefined;
  /** One that farlet has kept, and no longer will. */
  staleTunnel: TunnelEndpoint | undefined;
}

/** Without `--node`, a second run means the node that the first has made. */
async function nodeNameOf(
  { providers }: Config,
  [home, remote]: [Surveyed, Surveyed],
  given: PeerOptions,
  signal: AbortSignal,
): Promise<string> {
  const peered: string[] = [];
  for (const { node } of given.node ? [] : providers.filter(isPeered))
    if ((await findRecord(home.client, node, signal))?.remote.id === remote.id) peered.push(node);
  if (peered.length > 1) throw new Error(`${peered.join(" and ")} stand for that cluster: name one with --node`);
  const name = given.node ?? peered[0] ?? given.remoteContext;
  if (isDnsLabel(name) && isDnsLabel(`${peeringPrefix}${name}`)) return name;
  const rule = `up to ${63 - peeringPrefix.length} lower-case letters, digits and "-"`;
  throw new Error(`${JSON.stringify(name)} cannot be the node's name: give one of ${rule} with --node`);
}

/** The file as it is now, with the node's entry changed or taken out. Throws unless farlet could run that. */
export async function editedConfig(
  file: string,
  node: string,
  keys: EntryEdit["keys"],
): Promise<{ text: string; isChanged: boolean; config: Config }> {
  const before = await readConfigText(file);
  const { providers } = await resolveConfigText(before, file, builtIn);
  const index = providers.findIndex((entry) => entry.node === node);
  const text = withEntryEdit(before, file, { index: index < 0 ? providers.length : index, keys });
  const config = await resolveConfigText(text, file, builtIn);
  return { text, config, isChanged: JSON.stringify(config.providers) !== JSON.stringify(providers) };
}

export async function planPeering(
  config: Config,
  [home, remote]: [Surveyed, Surveyed],
  given: PeerOptions,
  signal: AbortSignal,
): Promise<PeeringPlan> {
  const node = await nodeNameOf(config, [home, remote], given, signal);
  const origin = originOf(home.id, node);
  const entry = config.providers.find((one) => one.node === node);
  const present = home.nodes.find(({ metadata }) => metadata?.name === node);
  const [before, recorded] = [await findRecord(home.client, node, signal), recordedPeering(present)];
  if (entry && !isPeered(entry))
    throw new Error(
      `${given.config} has an entry ${node} that peer did not write: remove it and restart farlet, or choose another --node`,
    );
  if (present && present.metadata?.labels?.[providerLabel] !== "cluster")
    throw new Error(`home has a node ${node} already: choose another --node`);
  if (remote.id === home.id)
    throw new Error(`the context ${given.remoteContext} is the home cluster itself: see --context`);
  if ((before?.remote.id ?? recorded.remoteId ?? remote.id) !== remote.id)
    throw new Error(
      `the node ${node} stands for another cluster than ${given.remoteContext}: unpeer it, or choose another --node`,
    );

  const kept = entry?.options as ClusterOptions | undefined;
  const tunnel = (await isServed(home.client, tunnelEndpoints, signal))
    ? await home.client.find(tunnelEndpoints, { name: node }, { signal })
    : undefined;
  const isHandMade = tunnel && !tunnel.metadata?.labels?.[peeringLabel];
  const bare = [home, remote].find((side) => realNodesOf(side).length === 0);
  const whyNoNetwork = bare && `there is no real node ${bare.where} that could run a gateway`;
  const chosen = given.network ?? kept?.network ?? (isHandMade ? "tunnel" : undefined);
  const network = chosen ?? (bare ? "none" : "gateway");
  const [, flag] = Object.entries(gatewayFlags).find(([key]) => key in given) ?? [];
  if (whyNoNetwork && (given.network === "gateway" || (flag && !chosen))) throw new Error(whyNoNetwork);
  if (flag && network !== "gateway")
    throw new Error(`${flag} is for --network gateway, and this peering's is ${network}`);
  if (isHandMade && network === "gateway")
    throw new Error(`the TunnelEndpoint ${node} is of a tunnel of yours: delete it first, or use --network tunnel`);

  // A node that has sent pods keeps its rule, or they would look lost.
  const rule = kept?.remoteNamespaces ?? recorded.remoteNamespaces ?? "same";
  if (!kept && typeof rule !== "string")
    throw new Error(
      `the node ${node} has namespaces that were made in advance: end that peering first, or choose another --node`,
    );
  const clashing = rule === "same" ? await clashingNamespaces(home, remote, origin, signal) : [];
  const suffixed = [...new Set([...(kept?.suffixedNamespaces ?? recorded.suffixedNamespaces ?? []), ...clashing])];
  const keys = {
    type: "cluster",
    node,
    peered: true,
    network,
    ...(!kept && { remoteNamespaces: rule as string }),
    ...(suffixed.length > 0 && { suffixedNamespaces: suffixed }),
  };
  const { providers } = (await editedConfig(given.config, node, keys)).config;
  const options = providers.find((one) => one.node === node)?.options as ClusterOptions;

  const { server, tlsServerName, insecureSkipTlsVerify, proxy, credentials } = remote.client.connection;
  if (server.protocol !== "https:") throw new Error(`${server.origin} is no https server, so it can be sent no token`);
  const access = {
    server: server.href,
    ca: (await credentials.get()).pem.ca,
    tlsServerName,
    insecureSkipTlsVerify,
    // That of this shell is the administrator's own, and farlet has its own variables.
    proxy: proxy?.href === proxyFromEnvironment(server, process.env)?.href ? undefined : proxy?.href,
  };
  const record: PeeringRecord = {
    version: 1,
    remote: { id: remote.id, context: given.remoteContext, ...access },
    tokenSeconds: given.tokenLifetime
      ? Math.round(given.tokenLifetime / 1000)
      : (before?.tokenSeconds ?? defaultTokenSeconds),
    gateways:
      network === "gateway"
        ? await surveyGateways([home, remote], given, { origin, before: before?.gateways }, signal)
        : undefined,
  };
  return {
    node,
    origin,
    keys,
    options,
    record,
    objects: { home: homeObjects(node, origin, record), remote: remoteObjects(options, origin, record) },
    whyNoNetwork: chosen ? undefined : whyNoNetwork,
    staleTunnel: isHandMade || network === "gateway" ? undefined : tunnel,
  };
}
