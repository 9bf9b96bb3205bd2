import type { Config } from "../config/config.ts";
import * as resources from "../kube/api/resources.ts";
import { right, rightsInForce, type Right } from "../kube/client/rights.ts";
import { nodeLeaseNamespace } from "../kube/runtime/lease.ts";
import { clientCAConfigMap } from "../kubelet/server/client-ca.ts";
import { relayName } from "../relay/protocol.ts";
import { environmentRights, volumeRights } from "../sdk/provider/rights.ts";

const leases = { namespace: nodeLeaseNamespace };

/** What farlet itself needs, by the part of the configuration that asks for it. Providers and controllers name their own. */
export const coreRights = {
  always: [
    right(resources.namespaces, "get", { name: "kube-system" }),
    right(resources.nodes, "list watch"),
    right(resources.leases, "get list watch create update", leases),
    right(resources.events, "create patch"),
  ],
  providers: [
    right(resources.nodes, "get create update delete"),
    right(resources.nodes, "update", { subresource: "status" }),
    right(resources.pods, "get list watch delete"),
    right(resources.pods, "update", { subresource: "status" }),
    right(resources.leases, "patch delete", leases),
    right(resources.tokenReviews, "create"),
    right(resources.subjectAccessReviews, "create"),
  ],
  outageTolerance: [right(resources.pods, "patch", { forPods: true })],
  clusterClientCA: [right(resources.configMaps, "list watch", clientCAConfigMap)],
  serverTLSBootstrap: [right(resources.certificateSigningRequests, "get create")],
  relay: [right(resources.services, "create", { subresource: "proxy", name: relayName })],
  admission: [
    right(resources.namespaces, "get list watch"),
    right(resources.mutatingWebhookConfigurations, "get list watch create update delete"),
  ],
  storage: [
    right(resources.storageClasses, "get list watch create update delete"),
    right(resources.persistentVolumes, "get list watch create patch delete"),
    right(resources.persistentVolumeClaims, "get list watch"),
  ],
  /** For a provider that names none. */
  resolvers: [...environmentRights, ...volumeRights],
} satisfies Record<string, Right[]>;

/** The least that this configuration needs of its cluster. */
export function rightsOf({ kubelet, providers, controllers, admission, storage }: Config): Right[] {
  const needed = (isNeeded: unknown, rights: Right[]): Right[] => (isNeeded ? rights : []);
  return [
    ...coreRights.always,
    ...needed(providers.length, coreRights.providers),
    ...needed(!kubelet.clientCAFile, coreRights.clusterClientCA),
    ...needed(kubelet.serverTLSBootstrap, coreRights.serverTLSBootstrap),
    ...needed(kubelet.relay, coreRights.relay),
    ...needed(admission, coreRights.admission),
    ...needed(storage, coreRights.storage),
    ...providers.flatMap(({ provider: { rights = coreRights.resolvers }, options, namespaces, outageToleranceMs }) =>
      rightsInForce(
        [...rights, ...needed(outageToleranceMs !== undefined, coreRights.outageTolerance)],
        options,
        namespaces,
      ),
    ),
    ...controllers.flatMap(({ controller, options }) => rightsInForce(controller.rights, options)),
  ];
}
