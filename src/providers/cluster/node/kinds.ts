/** The two custom resources that a node follows. Each has the node's name. */

import { checked, type ContainerImage, defineKind, type KubeObject, type Schema } from "../../../exports/kube.ts";
import { type DeepReadonly } from "../../../exports/sdk.ts";
import type { RangeAlias } from "../remap.ts";

export interface Offer {
  resources: Record<string, string | number>;
  labels?: Record<string, string>;
  images?: ContainerImage[];
}

export type Advertisement = KubeObject &
  DeepReadonly<{
    spec: Offer & { expires?: string };
    status?: { state?: string; message?: string; observedGeneration?: number };
  }>;

export type TunnelEndpoint = KubeObject &
  DeepReadonly<{
    spec?: { remotePods?: readonly RangeAlias[]; homePods?: readonly RangeAlias[] };
    status?: { state?: "Connected" | "Connecting" | "Error"; message?: string };
  }>;

const apiVersion = "farlet.io/v1alpha1";

const amount: Schema = {
  "x-kubernetes-int-or-string": true,
  anyOf: [{ type: "integer" }, { type: "string" }],
  pattern: "^\\+?([0-9]+(\\.[0-9]*)?|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$",
  minimum: 0,
};

export const advertisements = defineKind<Advertisement>(
  { apiVersion, kind: "Advertisement", plural: "advertisements", namespaced: false },
  {
    description:
      "What another cluster offers, as the farlet node of the same name. Deleting it removes the node and its pods.",
    shortNames: ["adv"],
    required: ["spec"],
    properties: {
      spec: {
        type: "object",
        required: ["resources"],
        properties: {
          resources: {
            type: "object",
            description: "The node's capacity.",
            maxProperties: 100,
            additionalProperties: amount,
          },
          labels: {
            type: "object",
            description: "Added to the node's.",
            maxProperties: 100,
            additionalProperties: { type: "string", maxLength: 63, pattern: "^([A-Za-z0-9]([-\\w.]*[A-Za-z0-9])?)?$" },
          },
          images: {
            type: "array",
            description: "What the other cluster has pulled.",
            maxItems: 200,
            items: {
              type: "object",
              properties: {
                names: { type: "array", items: { type: "string" } },
                sizeBytes: { type: "integer", format: "int64" },
              },
            },
          },
          expires: {
            type: "string",
            format: "date-time",
            description: "From then on the node takes no new pods. Default: never.",
          },
        },
      },
      status: {
        type: "object",
        properties: {
          state: { type: "string", enum: ["Valid", "Invalid", "Expired", "Withdrawing"] },
          message: { type: "string" },
          observedGeneration: { type: "integer", format: "int64" },
        },
      },
    },
    columns: [
      ["State", "string", ".status.state"],
      ["CPU", "string", ".spec.resources.cpu"],
      ["Memory", "string", ".spec.resources.memory"],
      ["Pods", "string", ".spec.resources.pods"],
      ["Expires", "string", ".spec.expires"],
    ],
  },
);

function aliases(description: string): Schema {
  const range = { type: "string", maxLength: 49 };
  const hasAlias = "has(self.seenAs) && self.seenAs != 'None'";
  const rules = {
    "cidr must be a range, such as 10.244.0.0/16": "isCIDR(self.cidr)",
    "seenAs must be None, or a range of the same family as cidr": `!(${hasAlias}) || (isCIDR(self.seenAs) && self.seenAs.contains(':') == self.cidr.contains(':'))`,
    "seenAs must not be smaller than cidr, or two pods could get one address": `!(${hasAlias}) || !isCIDR(self.seenAs) || !isCIDR(self.cidr) || cidr(self.seenAs).prefixLength() <= cidr(self.cidr).prefixLength()`,
  };
  return {
    type: "array",
    description,
    maxItems: 32,
    items: {
      type: "object",
      required: ["cidr"],
      properties: { cidr: range, seenAs: range },
      ...checked(rules),
    },
  };
}

export const tunnelEndpoints = defineKind<TunnelEndpoint>(
  { apiVersion, kind: "TunnelEndpoint", plural: "tunnelendpoints", namespaced: false },
  {
    description: "The network between this cluster and the one behind the farlet node of the same name.",
    shortNames: ["tep"],
    properties: {
      spec: {
        type: "object",
        properties: {
          remotePods: aliases("The other cluster's pod ranges, and the ranges under which this one reaches them."),
          homePods: aliases("This cluster's pod ranges, and the ranges under which the other reaches them."),
        },
      },
      status: {
        type: "object",
        description: "Written by whatever runs the tunnel.",
        properties: {
          state: { type: "string", enum: ["Connected", "Connecting", "Error"] },
          message: { type: "string" },
        },
      },
    },
    columns: [
      ["State", "string", ".status.state"],
      ["Remote pods as", "string", ".spec.remotePods[0].seenAs"],
      ["Home pods as", "string", ".spec.homePods[0].seenAs"],
    ],
  },
);
