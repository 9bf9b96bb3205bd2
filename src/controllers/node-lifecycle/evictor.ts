import { type Node, nodeCondition, type Pod, RateLimitedTimedQueue, type TryOutcome } from "../../exports/kube.ts";
import { allFinished, messageOf } from "../../exports/sdk.ts";
import { evictionTime, forceTime } from "./deadlines.ts";
import { liveNode, type Parts } from "./parts.ts";
import { isOutOfService } from "./taints.ts";

/** One of the two ways in which pods are taken off nodes. */
interface Stage {
  queue: RateLimitedTimedQueue;
  /** Whether any pod of the node could be due. */
  concerns(node: Node): boolean;
  timeOf(pod: Pod, node: Node): number;
  /** Whether it goes on during an outage. */
  isCertain(node: Node): boolean;
  act(pod: Pod, node: Node): Promise<void>;
  /** The nodes to plan anew, and those that are being worked on. */
  stale: Set<string>;
  busy: Set<string>;
}

const retryMs = 1000;

/** Deletes the pods whose tolerations have run out, and finishes those that no kubelet will. */
export class Evictor {
  readonly #parts: Parts;
  readonly #stages: Stage[];

  constructor(parts: Parts) {
    const { actions, shutDown } = parts;
    const { mode, deletionRate, terminationRate, forceDeleteAfter } = parts.context.options;
    const limited = (rate: number): Pick<Stage, "queue" | "stale" | "busy"> => ({
      queue: new RateLimitedTimedQueue({ rate, burst: Math.max(1, rate) }),
      stale: new Set(),
      busy: new Set(),
    });
    const proofOf = (node: Node): string | undefined =>
      isOutOfService(node)
        ? "the node is out of service"
        : shutDown.has(node.metadata?.name ?? "")
          ? "the node's instance is shut down"
          : undefined;
    const deletion: Stage = {
      ...limited(deletionRate),
      concerns: ({ spec }) => spec?.taints?.some(({ effect }) => effect === "NoExecute") ?? false,
      timeOf: evictionTime,
      isCertain: () => false,
      act: (pod) => actions.evict(pod),
    };
    const termination: Stage = {
      ...limited(terminationRate),
      concerns: (node) => nodeCondition(node, "Ready")?.status !== "True",
      timeOf: (pod, node) => forceTime(pod, node, proofOf(node) !== undefined, forceDeleteAfter),
      isCertain: (node) => proofOf(node) !== undefined,
      act: (pod, node) => actions.forceDelete(pod, proofOf(node) ?? "the node has not ended it in time"),
    };
    this.#parts = parts;
    this.#stages = mode === "replace" ? [deletion, termination] : [termination];
  }

  changed(node: string): void {
    for (const { stale } of this.#stages) stale.add(node);
  }

  tick(): void {
    for (const stage of this.#stages) {
      for (const name of stage.stale) if (!stage.busy.has(name)) this.#plan(stage, name);
      void stage.queue.try((name) => {
        stage.busy.add(name);
        return this.#work(stage, name).finally(() => stage.busy.delete(name));
      });
    }
  }

  /** `NaN` is no time yet, and is left out by the comparison. */
  #nextTime(stage: Stage, pods: Pod[], node: Node): number {
    return pods.reduce(
      (earliest, pod) => (stage.timeOf(pod, node) < earliest ? stage.timeOf(pod, node) : earliest),
      Infinity,
    );
  }

  #plan(stage: Stage, name: string): void {
    const { monitor, state } = this.#parts;
    const node = monitor.nodes.get(name)?.node;
    const time = node && stage.concerns(node) ? this.#nextTime(stage, state.podsOn(name), node) : Infinity;
    const delayMs = time - Date.now();
    stage.stale.delete(name);
    stage.queue.remove(name);
    // Those that are due go by how long they have been.
    if (time < Infinity) stage.queue.add(name, delayMs);
  }

  async #work(stage: Stage, name: string): Promise<TryOutcome> {
    const { context, monitor, state } = this.#parts;
    const watched = monitor.nodes.get(name);
    if (!watched) return;
    if (monitor.isEvictionHeld(watched) && !stage.isCertain(watched.node)) return { retryInMs: retryMs };
    try {
      const node = context.options.dryRun ? watched.node : await liveNode(this.#parts, name);
      if (!node || !stage.concerns(node)) return;
      const now = Date.now();
      const pods = state.podsOn(name);
      const isDue = (pod: Pod): boolean => stage.timeOf(pod, node) <= now;
      await allFinished(pods.filter(isDue).map((pod) => stage.act(pod, node)));
      const next = this.#nextTime(
        stage,
        pods.filter((pod) => !isDue(pod)),
        node,
      );
      return next < Infinity ? { retryInMs: next - Date.now() } : undefined;
    } catch (error) {
      if (!context.signal.aborted)
        context.log.warn({ node: name, error: messageOf(error) }, "cannot remove a node's pods; retrying");
      return { retryInMs: 5 * retryMs };
    }
  }
}
