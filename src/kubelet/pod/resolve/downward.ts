import { podField } from "../../../kube/api/pod-field.ts";
import { allContainers } from "../../../kube/api/pods.ts";
import { parseQuantity } from "../../../kube/api/quantity.ts";
import type { EnvVarSource, Pod } from "../../../kube/api/types.ts";
import { PodRefusedError, WaitingError, type ResourceList } from "../../../sdk/provider.ts";

/** What the downward API tells beyond the pod's own fields. */
export interface Placement {
  hostIP: string;
  podIPs: readonly string[];
  allocatable: ResourceList;
}

export function fieldValue(pod: Pod, path: string, placement: Placement): string {
  const value = podField(pod, path, placement);
  if (value === undefined) throw new PodRefusedError(`The field ${path} is not known.`, "CreateContainerConfigError");
  return value;
}

/** A request or limit in units of the divisor, rounded up. A limit that is not set is the pod's, or else the node's. */
export function resourceValue(
  { spec }: Pod,
  { containerName, resource, divisor }: NonNullable<EnvVarSource["resourceFieldRef"]> & { containerName: string },
  { allocatable }: Placement,
): string {
  const container = allContainers(spec).find(({ name }) => name === containerName);
  if (!container) throw new WaitingError(`container ${containerName} not found`, "CreateContainerConfigError");
  const name = resource.slice(resource.indexOf(".") + 1);
  const candidates = resource.startsWith("limits.")
    ? [container.resources?.limits?.[name], spec.resources?.limits?.[name], allocatable[name]]
    : [container.resources?.requests?.[name]];
  const amount = candidates.map((text) => parseQuantity(text ?? "0")).find(Boolean) ?? 0n;
  const unit = parseQuantity(divisor ?? "0") || parseQuantity("1");
  return ((amount + unit - 1n) / unit).toString();
}
