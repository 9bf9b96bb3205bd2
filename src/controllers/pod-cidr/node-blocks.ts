import { randomUUID } from "node:crypto";
import {
  EventRecorder,
  FailureLog,
  ignoreNotFound,
  Informer,
  isConflict,
  isNotFound,
  logRetry,
  type Node,
  nodeReference,
  podCIDRsOf,
  resources,
  WorkQueue,
} from "../../exports/kube.ts";
import { backoffMs, type ControllerContext, ignoringErrors, messageOf, sleep } from "../../exports/sdk.ts";
import { CidrAllocator, type CidrAllocatorOptions } from "./allocator.ts";

/** Is written only for the new version that it gives a node, and goes when the node gets its blocks. */
const fenceAnnotation = "farlet.io/awaits-pod-cidr";

const backoff = { initialMs: 100, maxMs: 10_000 };

/** One term of giving nodes their blocks. */
export class NodeBlocks {
  readonly #context: ControllerContext<CidrAllocatorOptions>;
  readonly #allocator: CidrAllocator;
  readonly #nodes: Informer<Node>;
  readonly #queue: WorkQueue<string>;
  readonly #events: EventRecorder;
  /** By UID: what a node has, or what we are writing to it. An uncertain write is repeated with the same blocks. */
  readonly #held = new Map<string, readonly string[]>();
  /** The nodes that found no block, in the order in which they came. */
  readonly #waiting = new Set<string>();

  constructor(context: ControllerContext<CidrAllocatorOptions>) {
    const { client, log, options } = context;
    this.#context = context;
    this.#allocator = new CidrAllocator(options);
    this.#events = new EventRecorder(client, { component: "farlet-pod-cidr", log });
    this.#queue = new WorkQueue({
      name: "pod_cidr",
      concurrency: 16,
      backoff,
      work: (name) => this.#assign(name),
      onError: (node, error, failures) => logRetry(log, { node }, "cannot give a node its podCIDRs", error, failures),
    });
    this.#nodes = new Informer(client, resources.nodes, {
      log,
      transform: (node) => ({ spec: { podCIDRs: podCIDRsOf(node) } }),
      onChange: (node) => this.#observe(node),
      onDelete: ({ metadata: { name = "", uid = "" } = {} }) => {
        this.#waiting.delete(name);
        this.#hold(uid, []);
      },
    });
  }

  async run(): Promise<void> {
    const { signal, begun } = this.#context;
    const running = [this.#events.run(signal), this.#nodes.run(signal)];
    await Promise.race([this.#nodes.synced, ...running]);
    await this.#fenceEarlierWrites();
    begun();
    await Promise.all([...running, this.#queue.run(signal)]);
  }

  /** A write of the last leader may still be on its way. Each names a version, so a newer one makes it fail. */
  async #fenceEarlierWrites(): Promise<void> {
    const { client, log, signal } = this.#context;
    const failures = new FailureLog(client, log, "patch nodes");
    const patch = { metadata: { annotations: { [fenceAnnotation]: randomUUID() } } };
    const fence = async ({ metadata: { name = "" } = {} }: Node): Promise<void> => {
      for (let attempt = 1; !signal.aborted; attempt++) {
        try {
          const node = await client
            .patch(resources.nodes, { name }, patch, { type: "merge", signal })
            .catch(ignoreNotFound);
          return node && this.#nodes.get({ name })?.metadata?.uid === node.metadata?.uid
            ? this.#observe(node)
            : undefined;
        } catch (error) {
          if (!signal.aborted) failures.failed(error);
          // One node that cannot be written, as under a policy, must not stop the others for good.
          if (attempt === 10) return;
          await sleep(backoffMs(backoff, attempt), signal);
        }
      }
    };
    await Promise.all(
      this.#nodes
        .values()
        .filter((node) => podCIDRsOf(node).length === 0)
        .map(fence),
    );
    failures.close();
  }

  #observe(node: Node): void {
    const { name = "", uid = "" } = node.metadata ?? {};
    const cidrs = podCIDRsOf(node);
    if (cidrs.length === 0) return this.#waiting.has(name) ? undefined : this.#queue.add(name);
    this.#waiting.delete(name);
    if (cidrs.join() === this.#held.get(uid)?.join()) return;
    for (const cidr of this.#hold(uid, cidrs)) {
      const message = `The node's podCIDR ${cidr} is not within ${this.#context.options.clusterCIDRs.join(" or ")}.`;
      this.#context.log.warn({ node: name, cidr }, "a node's podCIDR is outside the cluster's ranges");
      this.#events.record(nodeReference(node), { type: "Warning", reason: "CIDROutOfRange", message });
    }
  }

  /** Replaces what a node holds. Gives those of `cidrs` that do not belong here. */
  #hold(uid: string, cidrs: readonly string[]): readonly string[] {
    const before = this.#held.get(uid) ?? [];
    // Both throw for text that is no range.
    const strays = cidrs.filter((cidr) => !ignoringErrors(() => this.#allocator.occupy(cidr)));
    for (const cidr of before) ignoringErrors(() => this.#allocator.release(cidr));
    if (cidrs.length > 0) this.#held.set(uid, cidrs);
    else this.#held.delete(uid);
    if (before.length > 0) this.#serveWaiting();
    return strays;
  }

  #serveWaiting(): void {
    for (const name of this.#waiting) {
      // After a new list, one may be gone whose deletion we have yet to hear of.
      const uid = this.#nodes.get({ name })?.metadata?.uid;
      if (uid && !this.#reserve(uid)) return;
      this.#waiting.delete(name);
      this.#queue.add(name);
    }
  }

  #reserve(uid: string): readonly string[] | undefined {
    const cidrs = this.#held.get(uid) ?? this.#allocator.allocate();
    if (cidrs) this.#held.set(uid, cidrs);
    return cidrs;
  }

  async #assign(name: string): Promise<{ againInMs: number } | void> {
    const { client, signal, holds, options } = this.#context;
    const node = this.#nodes.get({ name });
    if (!node || podCIDRsOf(node).length > 0 || !holds()) return;
    const { uid = "", resourceVersion } = node.metadata ?? {};
    const podCIDRs = this.#reserve(uid);
    if (!podCIDRs) {
      this.#waiting.add(name);
      const message = `No block of ${options.clusterCIDRs.join(" and ")} is left. The node gets the next that is freed.`;
      return this.#events.record(nodeReference(node), { type: "Warning", reason: "CIDRNotAvailable", message });
    }
    const patch = {
      metadata: { resourceVersion, annotations: { [fenceAnnotation]: null } },
      spec: { podCIDR: podCIDRs[0], podCIDRs },
    };
    try {
      await client.patch(resources.nodes, { name }, patch, { type: "merge", signal });
    } catch (error) {
      // The watch brings the newer node.
      if (isConflict(error) || isNotFound(error)) return { againInMs: 1000 };
      this.#events.record(nodeReference(node), {
        type: "Warning",
        reason: "CIDRAssignmentFailed",
        message: messageOf(error),
      });
      throw error;
    }
  }
}
