import { allContainers, allContainerStatuses } from "../../kube/api/pods.ts";
import type { ContainerStatus, Pod } from "../../kube/api/types.ts";
import type { Logger } from "../../telemetry/log.ts";
import { HttpError } from "./http-error.ts";
import type { ServedNode } from "./served-node.ts";
import type { StatsCollector } from "./stats/stats-collector.ts";

/** A request whose caller is authorized. */
export interface Call {
  node: ServedNode;
  stats: StatsCollector;
  /** The path's segments that its route names. */
  params: Record<string, string | undefined>;
  query: URLSearchParams;
  /** Aborts when the node is no longer served. A stream then has a moment to say so. */
  stopping: AbortSignal;
  log: Logger;
}

export function findPod({ node, params: { namespace = "", pod: name = "", uid } }: Call): Pod {
  const pod = node.pod(namespace, name);
  if (!pod || (uid !== undefined && uid !== pod.metadata.uid)) throw new HttpError(404, `pod "${name}" does not exist`);
  return pod;
}

/** A stream is a way onto the host, which a pod that was refused or has ended must not give. */
export function findRunningPod(call: Call): Pod {
  const pod = findPod(call);
  if (!call.node.isRunning(pod)) throw new HttpError(400, `pod "${pod.metadata.name}" is not running`);
  return pod;
}

export function findContainer(
  { params: { container: name = "" } }: Call,
  pod: Pod,
): { name: string; status: ContainerStatus | undefined } {
  const named = (container: { name: string }): boolean => container.name === name;
  if (!allContainers(pod.spec).some(named)) {
    throw new HttpError(404, `container "${name}" not found in pod "${pod.metadata.name}"`);
  }
  return { name, status: allContainerStatuses(pod).find(named) };
}

/** A 400, because kubectl hides the text of a 404. */
export function unsupported({ node }: Call, what: string): HttpError {
  return new HttpError(400, `provider ${node.providerType} does not support ${what}`);
}
