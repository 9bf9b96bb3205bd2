import { registrationName } from "../admission/registration.ts";
import { type Config, siteStorageOf } from "../config/config.ts";
import * as resources from "../kube/api/resources.ts";
import { right, rightsInForce, type Right } from "../kube/client/rights.ts";
import { nodeLeaseNamespace } from "../kube/runtime/lease.ts";
import { clientCAConfigMap } from "../kubelet/server/client-ca.ts";
import { relayName } from "../relay/protocol.ts";
import { environmentRights, volumeRights } from "../sdk/provider/rights.ts";

const leases = { namespace: nodeLeaseNamespace };
const toKeep = "get list watch create patch update delete";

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
  admission: [right(resources.namespaces, "get list watch")],
  /** Limited to the name of the registration. */
  registration: [right(resources.mutatingWebhookConfigurations, toKeep)],
  /** Limited to `storage.className`. */
  storageClass: [right(resources.storageClasses, toKeep)],
  storage: [
    // A claim may name another class of the same provisioner.
    right(resources.storageClasses, "get"),
    right(resources.persistentVolumes, "get list watch create patch delete"),
    right(resources.persistentVolumeClaims, "get list watch"),
  ],
  /** For a provider that names none. */
  resolvers: [...environmentRights, ...volumeRights],
} satisfies Record<string, Right[]>;

/** The least that this configuration needs of its cluster. */
export function rightsOf({ kubelet, providers, controllers, admission, storage }: Config): Right[] {
  const needed = (isNeeded: unknown, rights: Right[]): Right[] => (isNeeded ? rights : []);
  const named = (rights: Right[], name: string | undefined): Right[] => rights.map((one) => ({ ...one, name }));
  return [
    ...coreRights.always,
    ...needed(providers.length, coreRights.providers),
    ...needed(!kubelet.clientCAFile, coreRights.clusterClientCA),
    ...needed(kubelet.serverTLSBootstrap, coreRights.serverTLSBootstrap),
    ...needed(kubelet.relay, coreRights.relay),
    ...needed(admission, [...coreRights.admission, ...named(coreRights.registration, registrationName(providers))]),
    ...[storage, ...providers.map(siteStorageOf)].flatMap((one) =>
      needed(one, [...coreRights.storage, ...named(coreRights.storageClass, one?.className)]),
    ),
    ...providers.flatMap(({ provider: { rights = coreRights.resolvers }, options, outageToleranceMs, ...entry }) =>
      rightsInForce(
        [...rights, ...needed(outageToleranceMs !== undefined, coreRights.outageTolerance)],
        options,
        entry,
      ),
    ),
    ...controllers.flatMap(({ controller, options }) => rightsInForce(controller.rights, options)),
  ];
}
