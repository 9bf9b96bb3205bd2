import * as resources from "../../kube/api/resources.ts";
import { right, type Right } from "../../kube/client/rights.ts";

export type { Right };

const forPods = true;

/** What `resolveContainer` and `resolvePullSecrets` need. */
export const environmentRights: readonly Right[] = [
  right(resources.configMaps, "list watch", { forPods }),
  right(resources.secrets, "list watch", { forPods }),
  right(resources.services, "list watch", { forPods }),
  right(resources.services, "list watch", { namespace: "default", name: "kubernetes" }),
];

/** What `resolveVolume` needs beyond those. */
export const volumeRights: readonly Right[] = [
  right(resources.serviceAccounts, "create", { subresource: "token", forPods }),
  right(resources.persistentVolumeClaims, "list watch", { forPods }),
  right(resources.persistentVolumes, "list watch"),
];
