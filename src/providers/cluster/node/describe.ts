/** What the node shows, given its offer, its tunnel and the remote. */

import { defaultClassAnnotation, isLabelKey, type Node } from "../../../exports/kube.ts";
import { type Cause, type NodeDescription, parseJson, type ResourceList } from "../../../exports/sdk.ts";
import { prefix } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import type { Advertisement, Offer, TunnelEndpoint } from "./kinds.ts";

/** What must outlive a restart, and pass to another replica. It is kept on the Node. */
export interface Peering {
  version: 1;
  remoteId?: string;
  /** The rule by which the pods were sent. */
  remoteNamespaces?: ClusterOptions["remoteNamespaces"];
  suffixedNamespaces?: string[];
  /** Once a tunnel has joined the clusters, its disappearance is an outage. */
  hadTunnel?: boolean;
  /** Where its pods are seen at home, so that the node of another cluster shows none of its own there. */
  podRanges?: string[];
}

export interface NodeFacts {
  name: string;
  advertisement: Advertisement | undefined;
  /** Why farlet cannot make the offer. */
  offerFailure: string | undefined;
  /** Of a node that is offered these resources. */
  capacityFor(offered: Offer["resources"]): ResourceList;
  needsTunnel: boolean;
  /** The tunnel is farlet's own. */
  hasGateways?: boolean;
  tunnel: TunnelEndpoint | undefined;
  /** Why its pods have no addresses at home. */
  withheld: Cause | undefined;
  defaultClass: string | undefined;
  outage: Cause | undefined;
  peering: Peering;
  nowMs: number;
}

const peeringAnnotation = `${prefix}peering`;

export function recordedPeering(node: Node | undefined): Peering {
  const peering = JSON.parse(node?.metadata?.annotations?.[peeringAnnotation] ?? '{"version":1}') as Peering;
  if (peering.version !== 1)
    throw new Error(`the Node's annotation ${peeringAnnotation} is of a later version of farlet`);
  return peering;
}

/** Where the pods of another `cluster` node are seen, unless it stands for the same cluster. */
export function publishedRanges({ metadata }: Node, remoteId: string | undefined): string[] {
  const peering = parseJson(metadata?.annotations?.[peeringAnnotation]) as Peering | undefined;
  return peering?.remoteId === remoteId ? [] : (peering?.podRanges ?? []);
}

export function offerState({ metadata, spec }: Advertisement, nowMs: number): { state: string; message?: string } {
  if (metadata?.deletionTimestamp)
    return { state: "Withdrawing", message: "The offer was deleted, so its pods are being removed." };
  const badKey = [spec.labels ?? {}, spec.resources].flatMap((map) => Object.keys(map)).find((key) => !isLabelKey(key));
  if (badKey !== undefined)
    return { state: "Invalid", message: `${JSON.stringify(badKey)} is no valid name of a label or a resource.` };
  if (Date.parse(spec.expires ?? "") <= nowMs)
    return { state: "Expired", message: `The offer expired at ${spec.expires}.` };
  return { state: "Valid" };
}

export function offerProblem({ name, advertisement, offerFailure, nowMs }: NodeFacts): Cause | undefined {
  const cause = offerFailure ? ` farlet cannot make it: ${offerFailure}` : "";
  if (!advertisement) return { reason: "NoOffer", message: `There is no Advertisement ${name}.${cause}` };
  const { state, message = "" } = offerState(advertisement, nowMs);
  return state === "Valid" ? undefined : { reason: `Offer${state}`, message: message + cause };
}

function tunnelProblem({ name, needsTunnel, hasGateways, tunnel }: NodeFacts): Cause | undefined {
  if (!needsTunnel) return undefined;
  const advice = hasGateways
    ? 'farlet makes it once it can read the gateways that "farlet peer" installs.'
    : "To do without, set the key network.";
  if (!tunnel) return { reason: "NoTunnel", message: `There is no TunnelEndpoint ${name}. ${advice}` };
  const { state = "Connecting", message } = tunnel.status ?? {};
  const text = `The TunnelEndpoint's state is ${state}${message ? `: ${message}` : "."}`;
  return state === "Connected" ? undefined : { reason: "TunnelDown", message: text };
}

export function describeNode(facts: NodeFacts): NodeDescription {
  const { name, advertisement, outage, peering, withheld, defaultClass, nowMs } = facts;
  const isSound = advertisement && offerState(advertisement, nowMs).state !== "Invalid";
  const { resources = { pods: 0 }, labels = {}, images = [] } = isSound ? advertisement.spec : {};
  const [os, architecture] = [labels["kubernetes.io/os"], labels["kubernetes.io/arch"]];
  const network = tunnelProblem(facts);
  return {
    name,
    capacity: { cpu: "0", memory: "0", ...facts.capacityFor(resources) },
    labels,
    images,
    annotations: {
      [peeringAnnotation]: JSON.stringify(peering),
      ...(defaultClass && { [defaultClassAnnotation]: defaultClass }),
    },
    nodeInfo: { ...(os && { operatingSystem: os }), ...(architecture && { architecture }) },
    conditions: [
      ...(facts.needsTunnel
        ? [
            {
              type: "NetworkUnavailable",
              status: network ? "True" : "False",
              ...(network ?? { reason: "TunnelConnected" }),
            },
          ]
        : []),
      ...(withheld ? [{ type: "AddressesWithheld", status: "True", ...withheld }] : []),
    ],
    notReady: outage ?? network ?? offerProblem(facts),
    podsMeanwhile: (outage ?? network) ? "notReady" : "unaffected",
  };
}
