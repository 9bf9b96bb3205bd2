import type { KubeObject, Resource } from "../../../exports/kube.ts";
import { rootCaName } from "../keys.ts";
import type { Remote } from "./remote.ts";

/** What the control plane puts into every namespace, or derives from a Service, which is judged for itself. */
function isOfControlPlane({ apiVersion, kind, metadata: { name, labels = {} } = {} }: KubeObject): boolean {
  switch (`${apiVersion} ${kind}`) {
    case "v1 Event":
    case "events.k8s.io/v1 Event":
      return true;
    case "v1 ServiceAccount":
      return name === "default";
    case "v1 ConfigMap":
      return name === rootCaName;
    case "v1 Endpoints":
      return labels["endpoints.kubernetes.io/managed-by"] === "endpoint-controller";
    case "discovery.k8s.io/v1 EndpointSlice":
      return labels["endpointslice.kubernetes.io/managed-by"] === "endpointslice-controller.k8s.io";
    default:
      return false;
  }
}

/** An object that must not go with its namespace: a pod, a claim, or anything of others. Throws if a kind cannot be listed. */
export async function lastingObject(
  remote: Remote,
  namespace: string,
  kinds: readonly Resource<KubeObject>[],
): Promise<{ kind: Resource<KubeObject>; name: string | undefined } | undefined> {
  for (const kind of kinds) {
    const { items } = await remote.client.list(kind, { namespace, signal: remote.signal });
    const holdsWork = kind.kind === "Pod" || kind.kind === "PersistentVolumeClaim";
    const found = items.find((one) => holdsWork || !(remote.owns(one) || isOfControlPlane(one)));
    if (found) return { kind, name: found.metadata?.name };
  }
  return undefined;
}
