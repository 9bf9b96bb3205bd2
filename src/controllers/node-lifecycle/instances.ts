import { type Node, nodeCondition, WorkQueue } from "../../exports/kube.ts";
import { allFinished, type InstanceState, messageOf, withDeadline } from "../../exports/sdk.ts";
import { awaitsOnlyFinalizers } from "./deadlines.ts";
import { liveNode, type Parts } from "./parts.ts";

const lookupDeadlineMs = 30_000;

/** Asks the backends about nodes that are not Ready, and removes the pods of nodes that are no more. */
export class Instances {
  readonly queue: WorkQueue<string>;
  readonly #parts: Parts;
  /** The names that pods are bound to and no Node has: since when, and the Node as it last was. */
  readonly #missing = new Map<string, { since: number; node?: Node }>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.queue = new WorkQueue({
      name: "node_instances",
      concurrency: 16,
      backoff: { initialMs: 1000, maxMs: 30_000 },
      work: (name) => (parts.monitor.nodes.has(name) ? this.#checkInstance(name) : this.#checkOrphans(name)),
      onError: (node, error) =>
        parts.context.log.warn({ node, error: messageOf(error) }, "cannot remove what is left of a node"),
    });
  }

  nodeDeleted(node: Node): void {
    const name = node.metadata?.name ?? "";
    this.#parts.shutDown.delete(name);
    this.#missing.set(name, { since: performance.now(), node });
    this.queue.add(name);
  }

  /** Beside kube-controller-manager, a missing node is ours only if we have seen it. */
  pass(): void {
    const { context, monitor, state, shutDown } = this.#parts;
    for (const { name, ready } of monitor.nodes.values()) {
      if (ready === "True") shutDown.delete(name);
      else if (ready !== undefined) this.queue.add(name);
    }
    for (const name of context.options.mode === "replace" ? state.nodesWithPods() : []) {
      if (!monitor.nodes.has(name) && !this.#missing.has(name)) this.#missing.set(name, { since: performance.now() });
    }
    for (const name of this.#missing.keys()) {
      if (monitor.nodes.has(name) || state.podsOn(name).length === 0) this.#missing.delete(name);
      else this.queue.add(name);
    }
  }

  /** An error is no answer. */
  async #ask(node: Node): Promise<InstanceState> {
    const { instanceOf, log, signal } = this.#parts.context;
    return withDeadline(lookupDeadlineMs, signal, (deadline) => instanceOf(node, deadline)).catch((error: unknown) => {
      log.debug({ node: node.metadata?.name, error: messageOf(error) }, "cannot look up a node's instance");
      return "unknown";
    });
  }

  async #checkInstance(name: string): Promise<void> {
    const { context, monitor, actions, shutDown, changed } = this.#parts;
    const { node, ready } = monitor.nodes.get(name) ?? {};
    if (!node || ready === "True") return;
    const state = await this.#ask(node);
    if ((state === "shutDown") !== shutDown.has(name)) {
      shutDown[state === "shutDown" ? "add" : "delete"](name);
      changed(name);
    }
    const live = state === "gone" && (context.options.dryRun ? node : await liveNode(this.#parts, name));
    if (!live || live.metadata?.uid !== node.metadata?.uid || nodeCondition(live, "Ready")?.status === "True") return;
    // The pods go first: after a crash in between, the Node is what says that they must.
    await this.#removePods(name, "the node's instance is gone");
    await actions.deleteNode(live);
  }

  async #checkOrphans(name: string): Promise<void> {
    const { context, state } = this.#parts;
    const missing = this.#missing.get(name);
    if (!missing || state.podsOn(name).length === 0) return;
    const isDue = performance.now() - missing.since >= context.options.orphanQuarantine;
    if (!isDue && !(missing.node && (await this.#ask(missing.node)) === "gone")) return;
    if (await liveNode(this.#parts, name)) this.#missing.delete(name);
    else await this.#removePods(name, "the node no longer exists");
  }

  async #removePods(node: string, why: string): Promise<void> {
    const { state, actions } = this.#parts;
    const pods = state.podsOn(node).filter((pod) => !awaitsOnlyFinalizers(pod));
    await allFinished(pods.map((pod) => actions.forceDelete(pod, why)));
  }
}
