/** What farlet and the gateways on real nodes tell one another, through the API server. */

import { z } from "zod";
import { parseJson } from "../../data/parse-json.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import type { KubeObject, Node } from "../../kube/api/types.ts";
import { defineKind } from "../../kube/client/custom-resources.ts";

/** Each gateway has one of these addresses. It is the source of what its node sends, other than from its pods. */
export const gatewayRange = "169.254.224.0/20";

/** On a real node. Its routes lead to the pods of hubs. */
export const gatewayLink = "farlet0";

/** On the nodes of an entry whose hub takes gateways. No kubelet may set a label with this prefix. */
export const hubLabel = "node-restriction.kubernetes.io/farlet-hub";
/** Beside that label: a `HubContact`, in JSON. */
export const hubAnnotation = "farlet.io/hub";

/** Its nodes run no gateway. */
export const virtualKubeletLabel = { key: "type", value: "virtual-kubelet" };

const keyPattern = /^[0-9a-f]{64}$/;

const hubContact = z.object({
  publicKey: z.string().regex(keyPattern),
  addresses: z.array(z.string().regex(/^[\w.:-]+$/)),
  port: z.int().min(1).max(65_535),
  /** `networkIdentity` of its host. */
  host: z.string(),
  /** Changes when the hub may have lost its sessions, so that gateways call again at once. */
  run: z.string(),
});

export type HubContact = z.infer<typeof hubContact>;

/** Undefined for a node without a hub, or whose annotation cannot be read. */
export function hubContactOf({ metadata: { labels, annotations } = {} }: Node): HubContact | undefined {
  return labels?.[hubLabel] ? hubContact.safeParse(parseJson(annotations?.[hubAnnotation])).data : undefined;
}

export function isRealNode({ metadata: { labels = {} } = {} }: Node): boolean {
  return !(providerLabel in labels) && labels[virtualKubeletLabel.key] !== virtualKubeletLabel.value;
}

export interface GatewaySpec {
  publicKey: string;
  /** In `gatewayRange`. */
  address: string;
  /** Of the whole cluster's real pods. Empty where nodes follow their `podCIDR`. */
  podRanges: string[];
  /** With `podRanges`: the addresses of its node's pods. */
  pods: string[];
  /** Each hub that it knows of. One without `trouble` has answered. */
  hubs: { publicKey: string; trouble?: string; isRefused?: boolean }[];
}

/** Named for its node. */
export interface PodGateway extends KubeObject {
  readonly spec: GatewaySpec;
}

const key = { type: "string", pattern: keyPattern.source } as const;
const strings = { type: "array", items: { type: "string" } } as const;

/** A kind without a namespace, so that only the cluster's owner can let anybody become a hub's peer. */
export const podGateways = defineKind<PodGateway>(
  { apiVersion: "farlet.io/v1alpha1", kind: "PodGateway", plural: "podgateways", namespaced: false },
  {
    description: "The gateway between a node's pods and those of farlet's nodes. It writes this itself.",
    required: ["spec"],
    subresources: {},
    properties: {
      spec: {
        type: "object",
        required: ["publicKey", "address", "podRanges", "pods", "hubs"],
        properties: {
          publicKey: key,
          address: { type: "string", format: "ipv4" },
          podRanges: strings,
          pods: strings,
          hubs: {
            type: "array",
            items: {
              type: "object",
              required: ["publicKey"],
              properties: { publicKey: key, trouble: { type: "string" }, isRefused: { type: "boolean" } },
            },
          },
        },
      },
    },
    columns: [
      ["Address", "string", ".spec.address"],
      ["Trouble", "string", ".spec.hubs[*].trouble"],
    ],
  },
);
