import { childController } from "../../async/abort.ts";
import { backoffMs, sleep } from "../../async/time.ts";
import type { KubeletConfig, ProviderConfig } from "../../config/config.ts";
import { messageOf } from "../../data/errors.ts";
import { isOlderVersion } from "../../kube/api/equality.ts";
import { isConflict, isNotFound } from "../../kube/api/errors.ts";
import { dropManagedFields } from "../../kube/api/managed-fields.ts";
import { asLabelValue } from "../../kube/api/names.ts";
import { entryLabel, podCIDRsOf } from "../../kube/api/nodes.ts";
import { managedByFarlet } from "../../kube/api/owners.ts";
import * as resources from "../../kube/api/resources.ts";
import { timestamp } from "../../kube/api/time.ts";
import type { Node, OwnerReference } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { LeaseHolder, nodeLeaseNamespace, type Turn } from "../../kube/runtime/lease.ts";
import type { RelayLink } from "../../relay/link.ts";
import type { Backend, Cause, NodeDescription, ResourceList } from "../../sdk/provider.ts";
import type { Logger } from "../../telemetry/log.ts";
import { supportsOf } from "../pod/admission.ts";
import { NodePods } from "../pod/node-pods.ts";
import type { PodManager } from "../pod/pod-manager.ts";
import type { PodHome } from "../pod/pod-record.ts";
import type { PodReadiness } from "../pod/status/conditions.ts";
import type { ReplicaGroup, SharedNode } from "../replicas/replica-group.ts";
import type { KubeletServer } from "../server/kubelet-server.ts";
import type { Cordons } from "./cordons.ts";
import { belongsToKubelet } from "./node-object.ts";
import { allocatableOf } from "./node-status.ts";
import { untilReportDue, writeNode } from "./node-writer.ts";
import type { ServerVersion } from "./server-version.ts";

/** What all nodes of a process share. */
export interface NodeServices {
  client: KubeClient;
  server: KubeletServer;
  relay: RelayLink | undefined;
  pods: PodManager;
  cordons: Cordons;
  kubelet: KubeletConfig;
  serverVersion: ServerVersion;
  hostIP: string;
  identity: string;
  log: Logger;
  /** Throws if the API server is no longer that of our cluster. */
  confirmCluster: () => Promise<void>;
  isStarting(): boolean;
  /** A controller of ours gives every node its blocks. */
  getsPodCIDRs: boolean;
  /** Has `reconcile` called soon. */
  changed(node: VirtualNode): void;
}

/** The provider entry that a node belongs to. */
export interface NodeOwner {
  readonly config: ProviderConfig;
  readonly backend: Backend;
  /** The error of the backend's last check. */
  readonly failure: string | undefined;
  /** Set if its nodes are spread over replicas. */
  readonly group: ReplicaGroup | undefined;
  /** Ends its nodes, and leaves them in the API. */
  readonly signal: AbortSignal;
}

/** The time for which we hold the node's Lease. */
interface Term {
  pods: NodePods;
  port: number;
  ending: AbortController;
  /** As the pods were last written for. */
  podReadiness: PodReadiness;
}

/** One node: it holds the Lease, and meanwhile keeps the Node, serves its port and runs its pods. */
export class VirtualNode implements PodHome, SharedNode {
  readonly name: string;
  readonly owner: NodeOwner;
  readonly log: Logger;
  /** Resolves once the Node is in the API and its pods are followed, by us or by another replica. */
  readonly registered: Promise<void>;
  description: NodeDescription;
  /** Whether we held the Lease last. A node that is another's is not ours to delete. */
  wasOurs = false;
  /** It is about to be deleted, so its Lease must not be offered to others. */
  isWithdrawn = false;
  readonly #services: NodeServices;
  readonly #lease: LeaseHolder;
  #isOffered = false;
  #stored: Node | undefined;
  /** The Node as it was when it was deleted, as far as that is known. */
  #former: Node | undefined;
  #term: Term | undefined;
  /** Undefined until the backend has been asked for its workloads. */
  #listing: { failure: string | undefined } | undefined;
  #postedReady = true;
  #wasRegistered = false;
  #onRegistered!: () => void;

  constructor(description: NodeDescription, owner: NodeOwner, services: NodeServices, stored: Node | undefined) {
    this.name = description.name;
    this.description = description;
    this.owner = owner;
    this.log = services.log.child({ node: this.name });
    this.#services = services;
    if (services.cordons.has(this.name)) this.#former = { spec: { unschedulable: true } };
    this.#store(stored);
    const { provider, node } = owner.config;
    const entry = asLabelValue(node);
    this.#lease = new LeaseHolder(services.client, {
      namespace: nodeLeaseNamespace,
      name: this.name,
      identity: services.identity,
      durationMs: services.kubelet.nodeLeaseDurationMs,
      log: this.log,
      labels: { ...managedByFarlet, ...(provider.replicas && { [entryLabel]: entry }) },
      // We lead the entry, so the replica that led it before has stopped.
      isAbandoned: ({ metadata }) => provider.replicas === "standby" && metadata?.labels?.[entryLabel] === entry,
      fenced: owner.group !== undefined,
    });
    this.registered = new Promise((resolve) => (this.#onRegistered = resolve));
  }

  get config(): ProviderConfig {
    return this.owner.config;
  }

  get backend(): Backend {
    return this.owner.backend;
  }

  get hostIP(): string {
    return this.#services.hostIP;
  }

  get node(): Node | undefined {
    // Until our first write, it may lack labels that the configuration has gained.
    return this.#wasRegistered ? this.#stored : undefined;
  }

  get podCIDRs(): readonly string[] | undefined {
    const cidrs = podCIDRsOf(this.#stored ?? {});
    return cidrs.length === 0 && this.#services.getsPodCIDRs ? undefined : cidrs;
  }

  get isFarletStarting(): boolean {
    return this.#services.isStarting();
  }

  get isInApi(): boolean {
    return this.#stored !== undefined;
  }

  get isReady(): boolean {
    return !this.#notReady();
  }

  get backendFailure(): string | undefined {
    return this.owner.failure ?? this.#listing?.failure;
  }

  get allocatable(): ResourceList {
    return allocatableOf(this.description);
  }

  get podReadiness(): PodReadiness {
    const { podsMeanwhile } = this.description;
    if (!this.#notReady() || podsMeanwhile === "unaffected") return "free";
    return podsMeanwhile === "notReady" ? "denied" : "kept";
  }

  /** Takes the Node from the watch, or with undefined its deletion. */
  observe(node: Node | undefined): void {
    const known = this.#stored?.metadata?.resourceVersion;
    if (node && isOlderVersion(node.metadata?.resourceVersion, known)) return;
    this.#store(node);
    if (!node || node.metadata?.resourceVersion !== known) this.#services.changed(this);
  }

  /** Takes the Node from a list, which counts even where it is older: etcd may have been restored. */
  rewind(node: Node | undefined): void {
    this.#store(node);
    this.#services.changed(this);
  }

  /** Resolves once the signal has aborted and the Lease is released. Rejects only if a new node finds no port at the start. */
  async run(signal: AbortSignal): Promise<void> {
    const { group } = this.owner;
    const turn = group?.join(this);
    try {
      while (await this.#claim(turn, signal)) {
        await this.#serve(signal).catch((error: unknown) => this.#withoutPort(error, signal));
        if (this.#isOffered && !signal.aborted) await this.#lease.release();
      }
      if (!this.isWithdrawn) await this.#lease.release();
    } finally {
      group?.leave(this);
    }
  }

  /** Ends the term if its Lease may have run out: after a pause of the process, I/O can come before the timer that would. */
  holds(): boolean {
    if (!this.#lease.isSafe) this.#term?.ending.abort();
    return this.#term?.ending.signal.aborted === false;
  }

  handOver(): void {
    this.#isOffered = true;
    this.#term?.ending.abort();
  }

  heldElsewhere(): void {
    this.#onRegistered();
  }

  /** Writes the Node if it differs or its status is due. Safe to repeat; a throw is retried. */
  async reconcile(): Promise<{ againInMs: number } | void> {
    const term = this.#term;
    if (!term || !this.#listing || !this.holds()) return;
    const { client, kubelet } = this.#services;
    const { port } = term;
    const { signal } = term.ending;
    const notReady = this.#notReady();
    const { description, hostIP, config } = this;
    const inputs = {
      description,
      notReady,
      providerType: config.provider.type,
      supports: supportsOf(this),
      serverMinor: this.#services.serverVersion.minor,
      hostIP,
      port,
      passage: this.#services.relay?.passage(`nodes/${this.name}`),
      now: timestamp(Date.now()),
    };
    const reportEveryMs = kubelet.nodeStatusReportFrequencyMs;
    let node: Node;
    try {
      if (!this.#stored && this.#wasRegistered) await this.#services.confirmCluster();
      node = await writeNode(this.#stored, { client, inputs, config, former: this.#former, reportEveryMs, signal });
    } catch (error) {
      if (signal.aborted) return;
      if (!isConflict(error) && !isNotFound(error)) throw error;
      // The watch cannot be relied on here: it does not show a Node that has lost our label.
      this.#store(await client.find(resources.nodes, { name: this.name }, { signal }));
      return { againInMs: 100 };
    }
    dropManagedFields(node);
    if (!isOlderVersion(node.metadata?.resourceVersion, this.#stored?.metadata?.resourceVersion)) this.#store(node);
    if (this.#postedReady !== !notReady) {
      this.#postedReady = !notReady;
      if (notReady) this.log.warn({ reason: notReady.reason, error: notReady.message }, "node is not ready");
      else this.log.info({}, "node is ready again");
    }
    if (term.podReadiness !== this.podReadiness) term.pods.rewriteAll();
    term.podReadiness = this.podReadiness;
    this.#wasRegistered = true;
    this.#onRegistered();
    return { againInMs: Math.max(1000, untilReportDue(node, reportEveryMs, Date.now())) };
  }

  #store(node: Node | undefined): void {
    this.#former = node ? undefined : (this.#stored ?? this.#former);
    this.#stored = node;
    if (node) this.#services.cordons.note(this.name, node.spec?.unschedulable === true);
  }

  #notReady(): Cause | undefined {
    const message = this.backendFailure;
    return this.description.notReady ?? (message === undefined ? undefined : { reason: "BackendUnavailable", message });
  }

  /** Waits until the node is ours, or gives false when the signal aborts first. */
  async #claim(turn: Turn | undefined, signal: AbortSignal): Promise<boolean> {
    let logged: string | undefined;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        const node =
          this.#stored ?? (await this.#services.client.find(resources.nodes, { name: this.name }, { signal }));
        if (node && belongsToKubelet(node)) {
          throw new Error("a real kubelet registered a Node of this name: choose another name, or delete that Node");
        }
        this.#stored ??= node;
        await this.#lease.acquire(signal, turn);
        break;
      } catch (error) {
        if (!signal.aborted && logged !== messageOf(error))
          this.log.error({ error: messageOf(error) }, "cannot take node");
        logged = messageOf(error);
        await sleep(backoffMs({ initialMs: 500, maxMs: 10_000 }, failures), signal);
      }
    }
    return !signal.aborted;
  }

  async #serve(parent: AbortSignal): Promise<void> {
    const { client, server, relay, kubelet, pods: manager } = this.#services;
    const term = childController(parent);
    const { signal } = term;
    const onListed = (failure: string | undefined): void => {
      this.#listing = { failure };
      this.#services.changed(this);
    };
    const pods = new NodePods({ client, manager, home: this, signal, onListed });
    const listener = await server.listen({
      name: this.name,
      providerType: this.config.provider.type,
      streams: this.backend,
      pods: () => pods.pods(),
      isRunning: (pod) => pods.isRunning(pod),
      pod: (namespace, name) => pods.pod(namespace, name),
    });
    const local = { address: kubelet.listenAddress ?? this.hostIP, port: listener.port };
    relay?.publish(`nodes/${this.name}`, local, signal, () => this.#services.changed(this));
    this.#term = { pods, port: listener.port, ending: term, podReadiness: "free" };
    this.#isOffered = false;
    this.wasOurs = true;
    this.backend.serve?.(this.name, signal, pods.synced);
    const following = pods.run();
    try {
      await this.#lease.keep(signal, { ownerReferences: () => this.#ownerReferences() });
      this.wasOurs = parent.aborted;
    } catch (error) {
      this.wasOurs = false;
      this.log.warn({ error: messageOf(error) }, "lost the node's Lease; its workloads are left as they are");
    }
    term.abort();
    this.#term = this.#listing = undefined;
    this.#postedReady = true;
    listener.close();
    await following;
  }

  /** A node that comes later, as with a heartbeat, must not end the others. */
  async #withoutPort(error: unknown, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    if (this.#services.isStarting() && !this.#stored) throw error;
    this.log.error({ error: messageOf(error) }, "cannot serve node; retrying");
    this.#onRegistered();
    await this.#lease.release();
    await sleep(this.#services.kubelet.nodeLeaseDurationMs, signal);
  }

  #ownerReferences(): OwnerReference[] | undefined {
    const uid = this.#stored?.metadata?.uid;
    return uid ? [{ apiVersion: "v1", kind: "Node", name: this.name, uid }] : undefined;
  }
}
