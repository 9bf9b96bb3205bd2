import { resources, right, type Right } from "../../../exports/kube.ts";
import { tunnelEndpoints } from "../node/kinds.ts";
import type { ClusterOptions } from "../options.ts";
import { accountName, peeringPrefix, recordName } from "./record.ts";

const ofPeering = { only: { peered: true }, nodeNamespace: peeringPrefix };
const ofTunnel = { only: { network: "gateway" } };

export const peeringHomeRights: readonly Right[] = [
  right(resources.secrets, "get list watch patch", { ...ofPeering, name: recordName }),
  right(resources.pods, "list watch", { ...ofPeering, ...ofTunnel }),
  right(resources.configMaps, "list watch create update", { ...ofPeering, ...ofTunnel }),
  right(tunnelEndpoints, "create", ofTunnel),
  right(tunnelEndpoints, "update", { ...ofTunnel, forNode: true }),
  right(tunnelEndpoints, "update", { ...ofTunnel, forNode: true, subresource: "status" }),
];

/** What a peered entry needs in the remote, beside the rights of any other. */
export function peeringRemoteRights({ network }: ClusterOptions, origin: string): Right[] {
  const namespace = `${peeringPrefix}${origin}`;
  const forTunnel = [
    right(resources.nodes, "list watch"),
    right(resources.pods, "list watch", { namespace }),
    right(resources.configMaps, "list watch create update", { namespace }),
  ];
  return [
    right(resources.serviceAccounts, "create", { namespace, name: accountName, subresource: "token" }),
    ...(network === "gateway" ? forTunnel : []),
  ];
}
