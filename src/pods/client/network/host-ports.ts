import type { Pod } from "../../../kube/api/types.ts";
import { PodRefusedError } from "../../../sdk/provider.ts";
import type { HostPort } from "../../protocol/network.ts";

export function hostPortsOf({ spec }: Pod): HostPort[] {
  const sidecars = (spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === "Always");
  return [...sidecars, ...spec.containers]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ hostPort, containerPort, protocol = "TCP", hostIP }) => {
      if (!hostPort) return [];
      if (protocol === "SCTP" || hostIP?.includes(":")) {
        const message = `The host port ${hostPort} cannot be served: this node forwards only TCP and UDP, over IPv4.`;
        throw new PodRefusedError(message, "UnsupportedFeature");
      }
      return { protocol: protocol === "UDP" ? "udp" : "tcp", hostIP: hostIP || "0.0.0.0", hostPort, containerPort };
    });
}
