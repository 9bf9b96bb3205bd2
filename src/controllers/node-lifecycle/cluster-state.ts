import {
  Informer,
  type Lease,
  type Node,
  nodeLeaseNamespace,
  type Pod,
  providerLabel,
  resources,
} from "../../exports/kube.ts";
import type { ControllerContext } from "../../exports/sdk.ts";
import type { Monitor } from "./monitor.ts";
import type { LifecycleOptions } from "./options.ts";

export interface StateHandlers {
  nodeChanged(name: string): void;
  nodeDeleted(node: Node): void;
  podsChanged(node: string): void;
}

function shrinkPod({ metadata, spec: { nodeName, tolerations }, status }: Pod): Pod {
  const { name, namespace, uid, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds, ownerReferences } =
    metadata;
  return {
    metadata: {
      name,
      namespace,
      uid,
      creationTimestamp,
      deletionTimestamp,
      deletionGracePeriodSeconds,
      ownerReferences,
    },
    spec: { nodeName, tolerations, containers: [] },
    status: {
      phase: status?.phase,
      conditions: status?.conditions?.filter(({ type }) => type === "Ready" || type === "PodScheduled"),
    },
  };
}

/** The watches: nodes and Leases go to the monitor, and pods are kept by node. */
export class ClusterState {
  readonly #informers: (Informer<Node> | Informer<Lease> | Informer<Pod>)[];
  readonly #pods = new Map<string, Map<string, Pod>>();

  constructor(
    { client, log, options }: ControllerContext<LifecycleOptions>,
    monitor: Monitor,
    handlers: StateHandlers,
  ) {
    const nodes = new Informer(client, resources.nodes, {
      log,
      labelSelector: options.mode === "beside" ? providerLabel : undefined,
      transform: (node) => ({ ...node, status: { ...node.status, images: undefined } }),
      onChange: (node) => handlers.nodeChanged(monitor.observe(node).name),
      onDelete(node): void {
        monitor.forget(node.metadata?.name ?? "");
        handlers.nodeDeleted(node);
      },
    });
    const leases = new Informer(client, resources.leases, {
      log,
      namespace: nodeLeaseNamespace,
      transform: ({ spec }) => ({ spec: { renewTime: spec?.renewTime } }),
      onChange: ({ metadata, spec }) => monitor.observeLease(metadata?.name ?? "", spec?.renewTime),
      onDelete: ({ metadata }) => monitor.forgetLease(metadata?.name ?? ""),
    });
    const index = (pod: Pod, isThere: boolean): void => {
      const node = pod.spec.nodeName ?? "";
      const onNode = this.#pods.get(node) ?? new Map<string, Pod>();
      if (isThere) onNode.set(pod.metadata.uid, pod);
      else onNode.delete(pod.metadata.uid);
      if (onNode.size > 0) this.#pods.set(node, onNode);
      else this.#pods.delete(node);
      handlers.podsChanged(node);
    };
    const pods = new Informer(client, resources.pods, {
      log,
      fieldSelector: "spec.nodeName!=",
      shares: true,
      transform: shrinkPod,
      onChange: (pod) => index(pod, true),
      onDelete: (pod) => index(pod, false),
    });
    this.#informers = [nodes, leases, pods];
  }

  get synced(): Promise<unknown> {
    return Promise.all(this.#informers.map(({ synced }) => synced));
  }

  run(signal: AbortSignal): Promise<unknown> {
    return Promise.all(this.#informers.map((informer) => informer.run(signal)));
  }

  /** They have only the fields that the controller reads. */
  podsOn(node: string): Pod[] {
    return [...(this.#pods.get(node)?.values() ?? [])];
  }

  nodesWithPods(): Iterable<string> {
    return this.#pods.keys();
  }
}
