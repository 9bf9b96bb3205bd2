import * as resources from "../kube/api/resources.ts";
import { right, type Right } from "../kube/client/rights.ts";
import { podGateways } from "../pods/protocol/gateway.ts";
import { tunnelName } from "../pods/protocol/peering.ts";

export const gatewayRights = {
  always: [
    right(resources.nodes, "list watch"),
    right(resources.serviceCIDRs, "list"),
    right(resources.services, "list", { name: "kubernetes" }),
    right(podGateways, "get list watch create update"),
  ],
  withPodRanges: [right(resources.pods, "list watch")],
} satisfies Record<string, Right[]>;

/** Of a peering's gateway, beside `withPodRanges`. */
export function tunnelRights(namespace: string): Right[] {
  return [
    right(resources.configMaps, "list watch", { namespace, name: tunnelName }),
    right(resources.pods, "patch", { namespace, subresource: "status" }),
  ];
}
