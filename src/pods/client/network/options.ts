/** The keys of the pod network, and the rights that it needs. */

import { z } from "zod";
import { formatCidr, parseCidr } from "../../../data/ip.ts";
import * as resources from "../../../kube/api/resources.ts";
import { definitions } from "../../../kube/client/custom-resources.ts";
import { right, type Right } from "../../../kube/client/rights.ts";
import { podGateways } from "../../protocol/gateway.ts";
import { isIPv4Range } from "./ranges.ts";

const range = (most: number): z.ZodType<string, string> =>
  z
    .string()
    .refine(isIPv4Range, { error: "must be a range of IPv4, such as 10.208.0.0/20", abort: true })
    .refine((text) => parseCidr(text).prefix <= most, {
      error: `is too small: its length may be at most ${most}`,
      abort: true,
    })
    .transform((text) => formatCidr(parseCidr(text)));

export const networkKeys = {
  network: z
    .enum(["pod", "host"])
    .optional()
    .describe(
      "`pod` gives each pod its own address, Services and names, and `host` has pods share their host's network. Default: `pod`",
    ),
  hostNetwork: z.boolean().default(true).describe("Under `network: pod`, whether a pod may ask for its host's network"),
  podCIDR: range(29)
    .optional()
    .describe("The range of pods' addresses. Default: the node's `podCIDR`, and then a free private /20"),
  serviceCIDR: range(32)
    .optional()
    .describe("The range of Services, for an API server before 1.33, which does not tell it"),
  hub: z
    .strictObject({
      address: z
        .string()
        .regex(/^[\w.:-]+$/, "must be a host's name or address, without a port")
        .optional()
        .describe("At which other hosts reach this one. Default: they try each of its addresses"),
      port: z
        .int()
        .min(1024)
        .max(65_535)
        .optional()
        .describe("The UDP port of its tunnels. Default: a free one, which is kept"),
    })
    .prefault({}),
};

export type NetworkOptions = z.output<z.ZodObject<typeof networkKeys>> & { apiServer?: string };

/** With these farlet learns of gateways. */
const ofGateways = [
  right(definitions, "list watch", { name: podGateways.definition.metadata?.name, unless: { network: "host" } }),
  right(podGateways, "list watch", { unless: { network: "host" } }),
];

/** kube-proxy and CoreDNS read these of all namespaces. */
const ofServices = [resources.services, resources.endpointSlices, resources.namespaces, resources.serviceCIDRs].map(
  (resource) => right(resource, "list watch", { unless: { network: "host" } }),
);

/** For the hosts files of pods on their host's network. */
const ofNames = right(resources.endpointSlices, "list watch", { forPods: true });

export const networkRights: readonly Right[] = [...ofServices, ...ofGateways, ofNames];
