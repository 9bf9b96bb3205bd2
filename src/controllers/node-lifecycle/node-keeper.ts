import {
  isConflict,
  isNotFound,
  nodeCondition,
  nodeLeaseNamespace,
  podCondition,
  podsServingCondition,
  resources,
  sameJson,
  timestamp,
} from "../../exports/kube.ts";
import { allFinished } from "../../exports/sdk.ts";
import { heldAnnotation } from "./actions.ts";
import { evictionTime } from "./deadlines.ts";
import { holds, type Watched } from "./monitor.ts";
import { type Parts } from "./parts.ts";
import { wantedTaints } from "./taints.ts";

/** Writes the monitor's verdicts: a node's conditions and taints, and its pods' readiness. */
export class NodeKeeper {
  readonly #parts: Parts;
  /** By node: the pods that were marked in its present state. A kubelet that lives may undo that, and is not fought. */
  readonly #marked = new Map<string, { transition: string; uids: Set<string> }>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async keep(name: string): Promise<{ againInMs: number } | void> {
    const watched = this.#parts.monitor.nodes.get(name);
    if (watched?.ready === undefined || watched.ready === "True") this.#marked.delete(name);
    if (!watched) return;
    try {
      if (await this.#judge(watched)) return;
      await Promise.all([this.#keepTaints(watched), this.#markPods(watched)]);
    } catch (error) {
      // The watch brings the newer node.
      if (!isConflict(error) && !isNotFound(error)) throw error;
      return { againInMs: 1000 };
    }
  }

  /** Says whether it has written. A Lease is read first, since its watch may be what has fallen silent. */
  async #judge(watched: Watched): Promise<boolean> {
    const { context, monitor, actions } = this.#parts;
    const { client, signal, options } = context;
    if (!monitor.isSilent(watched)) return false;
    const lease = await client.find(
      resources.leases,
      { namespace: nodeLeaseNamespace, name: watched.name },
      { signal, priority: "heartbeat" },
    );
    if (monitor.observeLease(watched.name, lease?.spec?.renewTime) || !monitor.isSilent(watched)) return false;
    await actions.markUnknown(watched.node);
    // A dry run goes on as if it had written.
    if (options.dryRun)
      this.#parts.changed(
        monitor.observe({ ...watched.node, status: { conditions: [{ type: "Ready", status: "Unknown" }] } }).name,
      );
    return true;
  }

  async #keepTaints(watched: Watched): Promise<void> {
    const { context, monitor, state, actions, shutDown } = this.#parts;
    const { name, node, ready, mayTaint } = watched;
    const mirrors = context.options.mode === "replace";
    const isUndated =
      mirrors && (node.spec?.taints?.some(({ effect, timeAdded }) => effect === "NoExecute" && !timeAdded) ?? false);
    const needsTimes = isUndated && state.podsOn(name).some((pod) => Number.isNaN(evictionTime(pod, node)));
    const taints = wantedTaints(node, {
      mirrors,
      mayTaint,
      isShutDown: shutDown.has(name),
      needsTimes,
      now: timestamp(Date.now()),
    });
    const hold =
      watched.held ??
      (mirrors && mayTaint && ready !== "True" && monitor.isEvictionHeld(watched) ? "Recovering" : undefined);
    const held = hold && `${hold}: ${holds[hold]}`;
    if (!sameJson(taints, node.spec?.taints) || held !== node.metadata?.annotations?.[heldAnnotation])
      await actions.setTaints(node, taints, held);
    if (context.options.dryRun && !sameJson(taints, node.spec?.taints))
      this.#parts.changed(monitor.observe({ ...node, spec: { ...node.spec, taints } }).name);
    if (hold === "Recovering" && mayTaint)
      setTimeout(() => this.#parts.changed(name), context.options.monitorPeriod).unref();
  }

  async #markPods({ name, node, ready }: Watched): Promise<void> {
    const { state, actions } = this.#parts;
    if (ready === undefined || ready === "True") return;
    if (ready === "False" && nodeCondition(node, podsServingCondition)?.status === "True") return;
    const transition = `${ready} ${nodeCondition(node, "Ready")?.lastTransitionTime}`;
    const before = this.#marked.get(name);
    const { uids } = before?.transition === transition ? before : { uids: new Set<string>() };
    this.#marked.set(name, { transition, uids });
    const pods = state
      .podsOn(name)
      .filter((pod) => !uids.has(pod.metadata.uid) && podCondition(pod, "Ready")?.status === "True");
    await allFinished(
      pods.map(async (pod) => {
        await actions.markNotReady(pod);
        uids.add(pod.metadata.uid);
      }),
    );
  }
}
