/** The two custom resources that a node follows. Each has the node's name. */

import { type ContainerImage, defineKind, type KubeObject, openapi, type Schema } from "../../../exports/kube.ts";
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

const { checked, described, listOf, object } = openapi;

const apiVersion = "farlet.io/v1alpha1";

const text: Schema = { type: "string" };
const int64: Schema = { type: "integer", format: "int64" };
const labelValue: Schema = { ...text, maxLength: 63, pattern: "^([A-Za-z0-9]([-\\w.]*[A-Za-z0-9])?)?$" };
const amount: Schema = {
  "x-kubernetes-int-or-string": true,
  anyOf: [{ type: "integer" }, { type: "string" }],
  pattern: "^\\+?([0-9]+(\\.[0-9]*)?|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$",
  minimum: 0,
};

const mapOf = (value: Schema): Schema => ({ type: "object", maxProperties: 100, additionalProperties: value });
const image = object({ names: listOf(text), sizeBytes: int64 });
const offer = {
  resources: described("The node's capacity.", mapOf(amount)),
  labels: described("Added to the node's.", mapOf(labelValue)),
  images: described("What the other cluster has pulled.", listOf(image, 200)),
  expires: described("From then on the node takes no new pods. Default: never.", { ...text, format: "date-time" }),
};

export const advertisements = defineKind<Advertisement>(
  { apiVersion, kind: "Advertisement", plural: "advertisements", namespaced: false },
  {
    description:
      "What another cluster offers, as the farlet node of the same name. Deleting it removes the node and its pods.",
    shortNames: ["adv"],
    required: ["spec"],
    properties: {
      spec: object(offer, { required: ["resources"] }),
      status: object({
        state: { ...text, enum: ["Valid", "Invalid", "Expired", "Withdrawing"] },
        message: text,
        observedGeneration: int64,
      }),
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
  const alias = object({ cidr: range, seenAs: range }, { required: ["cidr"], ...checked(rules) });
  return described(description, listOf(alias, 32));
}

export const tunnelEndpoints = defineKind<TunnelEndpoint>(
  { apiVersion, kind: "TunnelEndpoint", plural: "tunnelendpoints", namespaced: false },
  {
    description: "The network between this cluster and the one behind the farlet node of the same name.",
    shortNames: ["tep"],
    properties: {
      spec: object({
        remotePods: aliases("The other cluster's pod ranges, and the ranges under which this one reaches them."),
        homePods: aliases("This cluster's pod ranges, and the ranges under which the other reaches them."),
      }),
      status: described(
        "Written by whatever runs the tunnel.",
        object({ state: { ...text, enum: ["Connected", "Connecting", "Error"] }, message: text }),
      ),
    },
    columns: [
      ["State", "string", ".status.state"],
      ["Remote pods as", "string", ".spec.remotePods[0].seenAs"],
      ["Home pods as", "string", ".spec.homePods[0].seenAs"],
    ],
  },
);
