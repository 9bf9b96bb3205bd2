import { inUnits, podRequest } from "../../../kube/api/pod-requests.ts";
import { formatQuantity, parseQuantity } from "../../../kube/api/quantity.ts";
import type { Container, PodSpec } from "../../../kube/api/types.ts";
import type { StorageLimit, StorageLimits } from "../../protocol/eviction.ts";

const resource = "ephemeral-storage";
const systemCriticalPriority = 2_000_000_000;

/** A kubelet neither evicts nor rejects such a pod. */
export function isCritical({ priority = 0 }: PodSpec): boolean {
  return priority >= systemCriticalPriority;
}

/** Zero is no limit. */
function limitOf(text = "0"): StorageLimit | undefined {
  const bytes = inUnits(parseQuantity(text), 10n ** 9n);
  return bytes > 0 ? { bytes, text } : undefined;
}

function named(name: string, text: string | undefined): StorageLimits["volumes"] {
  const limit = limitOf(text);
  return limit ? [{ name, ...limit }] : [];
}

/** Limits add up as requests do. As on a kubelet, a container that has none adds nothing to the pod's. */
function podLimit({ initContainers = [], containers, overhead }: PodSpec, format: "binary" | "decimal"): string {
  const asRequests = (one: Container): Container => ({ ...one, resources: { requests: one.resources?.limits } });
  const spec = { initContainers: initContainers.map(asRequests), containers: containers.map(asRequests), overhead };
  return formatQuantity(podRequest(spec, resource), format);
}

export function storageLimits(spec: PodSpec): StorageLimits | undefined {
  const volumes = (spec.volumes ?? []).flatMap(({ name, emptyDir }) => named(name, emptyDir?.sizeLimit));
  const containers = [...(spec.initContainers ?? []), ...spec.containers].flatMap(({ name, resources }) =>
    named(name, resources?.limits?.[resource]),
  );
  if (isCritical(spec) || volumes.length + containers.length === 0) return undefined;
  const [first] = containers;
  const pod = first && limitOf(podLimit(spec, first.text.endsWith("i") ? "binary" : "decimal"));
  return { volumes, containers, pod };
}
