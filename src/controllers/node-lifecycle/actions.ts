import QuickLRU from "quick-lru";
import {
  ApiError,
  EventRecorder,
  isConflict,
  isNotFound,
  isTerminal,
  type Node,
  nodeCondition,
  nodeReference,
  type ObjectReference,
  type Pod,
  podReference,
  resources,
  type Taint,
  timestamp,
} from "../../exports/kube.ts";
import { type ControllerContext } from "../../exports/sdk.ts";
import type { LifecycleOptions } from "./options.ts";

export const heldAnnotation = "farlet.io/eviction-held";

const silencedConditions = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

/** The pod has gone, or another has its name. */
function ignoreReplaced(error: unknown): void {
  const isOtherUid = error instanceof ApiError && error.code === 422 && error.message.includes("metadata.uid");
  if (!isNotFound(error) && !isConflict(error) && !isOtherUid) throw error;
}

/** Every write of the controller. Each names the UID or the version that it is meant for. A dry run only tells of them. */
export class Actions {
  readonly events: EventRecorder;
  readonly #context: ControllerContext<LifecycleOptions>;
  readonly #told = new QuickLRU<string, string>({ maxSize: 50_000 });

  constructor(context: ControllerContext<LifecycleOptions>) {
    this.#context = context;
    this.events = new EventRecorder(context.client, { component: "farlet-node-lifecycle", log: context.log });
  }

  /** In the words of kube-controller-manager, which tools look for. */
  async markUnknown(node: Node): Promise<void> {
    const { client, signal } = this.#context;
    const { name = "", resourceVersion, creationTimestamp } = node.metadata ?? {};
    if (!this.#may(nodeReference(node), "set Ready to Unknown")) return;
    const now = timestamp(Date.now());
    const conditions = silencedConditions.map((type) =>
      nodeCondition(node, type)
        ? { type, reason: "NodeStatusUnknown", message: "Kubelet stopped posting node status." }
        : {
            type,
            reason: "NodeStatusNeverUpdated",
            message: "Kubelet never posted node status.",
            lastHeartbeatTime: creationTimestamp,
          },
    );
    const status = {
      conditions: conditions.map((condition) => ({ ...condition, status: "Unknown", lastTransitionTime: now })),
    };
    const options = { type: "strategic", subresource: "status", priority: "heartbeat", signal } as const;
    await client.patch(resources.nodes, { name }, { metadata: { resourceVersion }, status }, options);
    this.#event(nodeReference(node), "NodeNotReady", `Node ${name} status is now: NodeNotReady`);
  }

  async setTaints(node: Node, taints: Taint[], held: string | undefined): Promise<void> {
    const { client, signal } = this.#context;
    const { name = "", resourceVersion } = node.metadata ?? {};
    const [before = [], after = []] = [node.spec?.taints, taints].map((list) =>
      list?.map(({ key, effect }) => `${key}:${effect}`),
    );
    const acts = [
      ...after.filter((taint) => !before.includes(taint)).map((taint) => `add the taint ${taint}`),
      ...before.filter((taint) => !after.includes(taint)).map((taint) => `remove the taint ${taint}`),
      ...(held ? [`hold eviction (${held})`] : []),
    ];
    if (!this.#may(nodeReference(node), acts.join(", and ") || "date the node's taints, or end a hold")) return;
    const patch = { metadata: { resourceVersion, annotations: { [heldAnnotation]: held ?? null } }, spec: { taints } };
    await client.patch(resources.nodes, { name }, patch, { type: "merge", signal });
  }

  async markNotReady(pod: Pod): Promise<void> {
    if (!this.#may(podReference(pod), "set Ready to False")) return;
    await this.#setCondition(pod, { type: "Ready", status: "False", reason: "NodeNotReady" });
    this.#event(podReference(pod), "NodeNotReady", "Node is not ready", "Warning");
  }

  async evict(pod: Pod): Promise<void> {
    const { namespace, name } = pod.metadata;
    if (!this.#may(podReference(pod), "evict it")) return;
    const message = "Taint manager: deleting due to NoExecute taint";
    await this.#setCondition(pod, {
      type: "DisruptionTarget",
      status: "True",
      reason: "DeletionByTaintManager",
      message,
    });
    await this.#delete(pod, undefined);
    this.#event(podReference(pod), "TaintManagerEviction", `Marking for deletion Pod ${namespace}/${name}`);
  }

  /** It fails the pod first, so that its Job counts it. */
  async forceDelete(pod: Pod, why: string): Promise<void> {
    if (!this.#may(podReference(pod), `delete it by force: ${why}`)) return;
    const phase = isTerminal(pod.status?.phase) ? undefined : "Failed";
    await this.#setCondition(
      pod,
      { type: "DisruptionTarget", status: "True", reason: "DeletionByPodGC", message: why },
      phase,
    );
    await this.#delete(pod, 0);
    this.#event(podReference(pod), "ForceDeleted", `Deleted by force: ${why}`, "Warning");
  }

  async deleteNode(node: Node): Promise<void> {
    const { client, signal } = this.#context;
    const { name = "", uid } = node.metadata ?? {};
    if (!this.#may(nodeReference(node), "delete it: its instance is gone")) return;
    await client.delete(resources.nodes, { name }, { uid, signal }).catch(ignoreReplaced);
    this.#event(nodeReference(node), "DeletingNode", `Deleting node ${name}, whose instance is gone`);
  }

  #may(object: ObjectReference, act: string): boolean {
    const { options, log, holds } = this.#context;
    if (!options.dryRun) return holds();
    const key = `${object.uid} ${act.slice(0, 10)}`;
    if (this.#told.get(key) === act) return false;
    this.#told.set(key, act);
    log.info({ kind: object.kind, namespace: object.namespace, name: object.name }, `dry run: would ${act}`);
    this.#event(object, "DryRun", `farlet would ${act}`);
    return false;
  }

  async #setCondition({ metadata }: Pod, condition: object, phase?: string): Promise<void> {
    const { client, signal } = this.#context;
    const status = { phase, conditions: [{ ...condition, lastTransitionTime: timestamp(Date.now()) }] };
    const options = { type: "strategic", subresource: "status", signal } as const;
    await client
      .patch(resources.pods, metadata, { metadata: { uid: metadata.uid }, status }, options)
      .catch(ignoreReplaced);
  }

  async #delete({ metadata }: Pod, gracePeriodSeconds: number | undefined): Promise<void> {
    const { client, signal } = this.#context;
    await client
      .delete(resources.pods, metadata, { uid: metadata.uid, gracePeriodSeconds, signal })
      .catch(ignoreReplaced);
  }

  #event(object: ObjectReference, reason: string, message: string, type: "Normal" | "Warning" = "Normal"): void {
    this.events.record(object, { type, reason, message });
  }
}
