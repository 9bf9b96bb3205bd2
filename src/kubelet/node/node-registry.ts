import { childController } from "../../async/abort.ts";
import { ignoreNotFound } from "../../kube/api/errors.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Node } from "../../kube/api/types.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import { nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import { logRetry, WorkQueue } from "../../kube/runtime/work-queue.ts";
import type { NodeDescription } from "../../sdk/provider.ts";
import { takePodsOutOfService } from "../pod/out-of-service.ts";
import { VirtualNode, type NodeOwner, type NodeServices } from "./virtual-node.ts";

interface Entry {
  node: VirtualNode;
  stop: AbortController;
  stopped: Promise<void>;
}

/** The nodes of a process. They share one watch of Nodes and one queue of writes. */
export class NodeRegistry {
  readonly #services: NodeServices;
  readonly #signal: AbortSignal;
  readonly #fail: (error: unknown) => void;
  readonly #entries = new Map<string, Entry>();
  /** Nodes that were withdrawn and are still in the API. */
  readonly #leaving = new Map<string, Entry>();
  readonly #informer: Informer<Node>;
  readonly #queue: WorkQueue<string>;
  #isStarting = true;

  constructor(
    services: Omit<NodeServices, "changed" | "isStarting">,
    signal: AbortSignal,
    fail: (error: unknown) => void,
  ) {
    const { client, log } = services;
    this.#services = { ...services, changed: ({ name }) => this.#queue.add(name), isStarting: () => this.#isStarting };
    this.#signal = signal;
    this.#fail = fail;
    this.#informer = new Informer(client, resources.nodes, {
      labelSelector: providerLabel,
      log,
      onRelist: () => this.#entries.forEach(({ node }, name) => node.rewind(this.#informer.get({ name }))),
      onChange: (node) => this.#entries.get(node.metadata?.name ?? "")?.node.observe(node),
      onDelete: (node) => this.#entries.get(node.metadata?.name ?? "")?.node.observe(undefined),
    });
    this.#queue = new WorkQueue({
      name: "node_status",
      concurrency: 16,
      backoff: { initialMs: 250, maxMs: 10_000 },
      work: async (name) => {
        await this.#finishRemoval(name);
        return this.#entries.get(name)?.node.reconcile();
      },
      onError: (node, error, failures) => {
        logRetry(log, { node }, "cannot update node", error, failures);
      },
    });
  }

  /** Resolves once the existing Nodes are known. */
  get synced(): Promise<void> {
    return this.#informer.synced;
  }

  async run(): Promise<void> {
    await Promise.all([this.#informer.run(this.#signal), this.#queue.run(this.#signal)]);
    await Promise.all([...this.#entries.values(), ...this.#leaving.values()].map(({ stopped }) => stopped));
  }

  /** Resolves once every node that is announced now has been registered or withdrawn. */
  async registered(): Promise<void> {
    await Promise.all(
      Array.from(this.#entries.values(), ({ node, stopped }) => Promise.race([node.registered, stopped])),
    );
  }

  /** As `registered`, once every entry has announced its first nodes. */
  async started(): Promise<void> {
    await this.registered();
    this.#isStarting = false;
  }

  set(owner: NodeOwner, description: NodeDescription): void {
    const { name } = description;
    const existing = this.#entries.get(name)?.node;
    if (existing) {
      if (existing.owner !== owner) throw new Error(`two providers announce the node ${name}`);
      existing.description = description;
      return this.#queue.add(name);
    }
    const node = new VirtualNode(description, owner, this.#services, this.#informer.get({ name }));
    const stop = childController(owner.signal);
    // A node that comes back takes over from its former self, and its Node may stay.
    const before = this.#leaving.get(name)?.stopped ?? Promise.resolve();
    this.#leaving.delete(name);
    this.#entries.set(name, { node, stop, stopped: before.then(() => node.run(stop.signal)).catch(this.#fail) });
  }

  remove(owner: NodeOwner, name: string): void {
    const entry = this.#entries.get(name);
    if (entry?.node.owner !== owner) return;
    this.#entries.delete(name);
    this.#leaving.set(name, entry);
    entry.node.isWithdrawn = true;
    entry.stop.abort();
    this.#queue.add(name);
  }

  all(): VirtualNode[] {
    return Array.from(this.#entries.values(), ({ node }) => node);
  }

  holds(owner: NodeOwner | undefined, name: string): boolean {
    const node = this.#entries.get(name)?.node;
    return node !== undefined && node.owner === owner && node.holds();
  }

  /** Why none of the owner's nodes can be served, if so. `asDescribed` also counts what their descriptions say. */
  trouble(owner: NodeOwner, asDescribed: boolean): string | undefined {
    const causes = this.all()
      .filter((node) => node.owner === owner)
      .map((node) => node.backendFailure ?? (asDescribed ? node.description.notReady?.message : undefined));
    return owner.failure ?? (causes.includes(undefined) ? undefined : causes[0]);
  }

  /** Forgets the nodes of an owner whose signal has aborted, once they have released their Leases. */
  async drop(owner: NodeOwner): Promise<void> {
    for (const [name, { node, stopped }] of this.#entries) {
      if (node.owner !== owner) continue;
      await stopped;
      this.#entries.delete(name);
    }
  }

  /** The owner's backend has begun or ceased to fail. */
  refresh(owner: NodeOwner): void {
    for (const [name, { node }] of this.#entries) if (node.owner === owner) this.#queue.add(name);
  }

  async #finishRemoval(name: string): Promise<void> {
    const entry = this.#leaving.get(name);
    await entry?.stopped;
    if (!entry || this.#leaving.get(name) !== entry) return;
    const { client, identity } = this.#services;
    const options = { signal: this.#signal };
    const ref = { namespace: nodeLeaseNamespace, name };
    // A removal that an outage has held up may find the node with another replica.
    const holder = entry.node.wasOurs && (await client.find(resources.leases, ref, options))?.spec?.holderIdentity;
    if (entry.node.wasOurs && (!holder || holder === identity)) {
      await takePodsOutOfService(client, name, this.#signal);
      if (this.#leaving.get(name) !== entry) return;
      await client.delete(resources.nodes, { name }, options).catch(ignoreNotFound);
      await client.delete(resources.leases, ref, options).catch(ignoreNotFound);
    }
    if (this.#leaving.get(name) !== entry) return;
    this.#leaving.delete(name);
    this.#services.cordons.note(name, false);
  }
}
