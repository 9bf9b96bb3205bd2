/** The gateways of one side, as their pods and nodes show them, and which of them is the border. */

import { isIP } from "node:net";
import { type Node, nodeCondition, type Pod, podCIDRsOf } from "../../../exports/kube.ts";
import {
  isIPv4Range,
  reportOf,
  type TunnelAddress,
  tunnelAddressOf,
  type TunnelReport,
} from "../../../exports/pods.ts";
import { parseCidr, withinAny } from "../../../exports/sdk.ts";
import { prefix } from "../keys.ts";
import type { SideRecord } from "./record.ts";

/** On a node: the address, with or without a port, at which the other cluster reaches it. */
export const publicAddressAnnotation = `${prefix}public-address`;

export interface Gateway {
  node: string;
  report: TunnelReport;
  /** For its own side. */
  endpoint: TunnelAddress;
  /** For the other side, the likeliest first. */
  endpoints: TunnelAddress[];
  /** 2 with the annotation, 1 with an ExternalIP, and otherwise 0. */
  exposure: number;
  /** The ranges or addresses of its node's pods. */
  pods: string[];
  /** Why it cannot be the border. */
  trouble: string | undefined;
}

function publicAddressOf(node: Node | undefined, port: number): TunnelAddress | undefined {
  const text = node?.metadata?.annotations?.[publicAddressAnnotation]?.trim() ?? "";
  const [, address = "", given] = /^\[?(.*?)\]?:(\d+)$/.exec(text) ?? [];
  return isIP(text) ? tunnelAddressOf(text, port) : tunnelAddressOf(address, Number(given));
}

/** Undefined while its container runs. */
export function whyNotRunning({ metadata, spec, status }: Pod): string | undefined {
  const { state, lastState } = status?.containerStatuses?.[0] ?? {};
  if (metadata.deletionTimestamp) return "its pod is being deleted";
  if (state?.running) return undefined;
  const unmet = status?.conditions?.find(({ status: is, message }) => is === "False" && message);
  const { reason = "", message = "" } = state?.waiting ?? state?.terminated ?? unmet ?? {};
  if (reason.includes("Image"))
    return `its node cannot pull ${spec.containers[0]?.image}. Build farlet's Dockerfile, push that image, and give it to "farlet peer" with --image`;
  const said = (state?.terminated ?? lastState?.terminated)?.message?.trim().split("\n").at(-1) ?? message;
  return `its pod does not run${reason && ` (${reason})`}${said && `: ${said.slice(0, 300)}`}`;
}

/** Those that have reported, in the order of their nodes. Of two on one node, the newer counts. */
export function gatewaysOf(pods: readonly Pod[], nodes: readonly Node[], side: SideRecord): Gateway[] {
  const byName = new Map(nodes.map((node) => [node.metadata?.name, node]));
  const isOfPods = withinAny(side.podRanges.map(parseCidr));
  const age = ({ metadata }: Pod): string => metadata.creationTimestamp ?? "";
  const gateways = new Map<string, Gateway>();
  for (const pod of pods.toSorted((a, b) => age(a).localeCompare(age(b)))) {
    const [report, name = ""] = [reportOf(pod), pod.spec.nodeName];
    const node = byName.get(name);
    const endpoint = report && tunnelAddressOf(pod.status?.hostIP ?? "", report.port);
    if (!report || !endpoint || !node) continue;
    const annotated = publicAddressOf(node, report.port);
    const external = (node.status?.addresses ?? []).flatMap(({ type, address }) =>
      type === "ExternalIP" ? (tunnelAddressOf(address, report.port) ?? []) : [],
    );
    const isReady = nodeCondition(node, "Ready")?.status === "True";
    gateways.set(name, {
      node: name,
      report,
      endpoint,
      endpoints: annotated ? [annotated] : [...external, endpoint],
      exposure: annotated ? 2 : Math.min(external.length, 1),
      pods: side.areGiven
        ? report.pods.filter(isOfPods).map((address) => `${address}/32`)
        : podCIDRsOf(node).filter(isIPv4Range),
      trouble: whyNotRunning(pod) ?? report.trouble ?? (isReady ? undefined : "its node is not Ready"),
    });
  }
  return [...gateways.values()].sort((a, b) => a.node.localeCompare(b.node));
}

/** Undefined while that is not known. */
export function hears(listener: Gateway | undefined, other: Gateway | undefined): boolean | undefined {
  return listener && other && listener.report.hears[other.report.publicKey];
}

/**
 * The border stays while it works, unless another node is more exposed. A node that dies says nothing, so it also goes
 * when neither the far border nor any gateway of its own side hears it.
 */
export function chooseBorder(
  gateways: readonly Gateway[],
  current: Gateway | undefined,
  far: Gateway | undefined,
): Gateway | undefined {
  const others = gateways.filter((one) => one !== current && !one.trouble);
  const isLost = hears(far, current) === false && others.every((one) => hears(one, current) === false);
  const answering = others.filter((one) => hears(current, one) === true);
  const best = (some: Gateway[]): Gateway | undefined => some.toSorted((a, b) => b.exposure - a.exposure)[0];
  if (!current || current.trouble || isLost) return best(answering) ?? best(others) ?? current ?? gateways[0];
  return best([current, ...answering]);
}
