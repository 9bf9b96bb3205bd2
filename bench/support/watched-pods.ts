import { EventEmitter, once } from "node:events";
import * as resources from "../../src/kube/api/resources.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import { Informer } from "../../src/kube/runtime/informer.ts";
import { silentLogger as log } from "../../src/telemetry/log.ts";
import type { Workspace } from "../../test/support/pods.ts";

/** Waits on a watch of the namespace, so that no polling is in a figure. */
export function watchPods({ client, namespace }: Workspace, signal: AbortSignal) {
  const pods = new Map<string, Pod>();
  const changes = new EventEmitter().setMaxListeners(0);
  const onChange = (pod: Pod) => changes.emit(pod.metadata.name, pods.set(pod.metadata.name, pod));
  const onDelete = (pod: Pod) => changes.emit(pod.metadata.name, pods.delete(pod.metadata.name));
  void new Informer(client, resources.pods, { namespace, log, onChange, onDelete }).run(signal);
  return async (name: string, check: (pod: Pod | undefined) => unknown) => {
    while (!check(pods.get(name))) await once(changes, name, { signal });
    return pods.get(name)!;
  };
}
