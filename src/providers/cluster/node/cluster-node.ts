import {
  asLabelValue,
  entryLabel,
  FailureLog,
  ignoreConflict,
  ignoreNotFound,
  Informer,
  type InformerOptions,
  isConflict,
  isNotFound,
  type Lease,
  type Node,
  type Pod,
  podCIDRsOf,
  resources,
  sameJson,
  WorkQueue,
} from "../../../exports/kube.ts";
import { type Cause, type InstanceState, type ProviderContext, withDeadline } from "../../../exports/sdk.ts";
import { defaultClassOf, type ClusterOptions } from "../options.ts";
import type { Remote } from "../remote/remote.ts";
import { isTunnelled, rangesAtHome, rangesBesideGateways } from "./address-plan.ts";
import { Addresses } from "./addresses.ts";
import { offerFinalizer, writeAdvertisement } from "./advertiser.ts";
import { describeNode, offerProblem, type NodeFacts, type Peering } from "./describe.ts";
import { endedOffer, endRecord, endRecordOf, howToResume } from "./ended-peering.ts";
import { FreeCapacity } from "./free-capacity.ts";
import { advertisements, tunnelEndpoints, type Advertisement, type TunnelEndpoint } from "./kinds.ts";
import { capacityWith, isUnschedulable, tenancyOf, type PodRequests } from "./offer.ts";

export interface NodeEffects {
  /** `addresses` gives others now. */
  networkChanged(): void;
  /** Takes a step in removing our pods and copies, and says whether none is left. */
  withdraw(): Promise<boolean>;
}

/** A busy remote changes all the time, and each new offer costs three writes. */
const offerGapMs = 2000;

/** Keeps the node as its Advertisement, its TunnelEndpoint and the remote's health say. */
export class ClusterNode {
  readonly addresses = new Addresses(() => this.#queue.add("node"));
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #effects: NodeEffects;
  readonly #offers: Informer<Advertisement>;
  readonly #tunnels: Informer<TunnelEndpoint>;
  readonly #endRecords: Informer<Lease>;
  readonly #homeNodes: Informer<Node>;
  readonly #capacity: FreeCapacity | undefined;
  readonly #queue: WorkQueue<"node">;
  /** Our pods for which the remote has no node, by their UID there. */
  readonly #unplaced = new Map<string, PodRequests>();
  #hadTunnel: boolean;
  /** The record that we have just written, until the watch has it. */
  #written: Lease | undefined;
  #told: string | undefined;

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, peering: Peering, effects: NodeEffects) {
    const { client, log, node, options } = context;
    [this.#context, this.#remote, this.#effects] = [context, remote, effects];
    this.#hadTunnel = peering.hadTunnel ?? false;
    const failures = new FailureLog(client, log, `keep the Advertisement ${node}`);
    this.#queue = new WorkQueue({
      name: "cluster_node",
      concurrency: 1,
      backoff: { initialMs: 250, maxMs: 10_000 },
      work: async () => {
        const next = await this.#reconcile().finally(() => this.#announce());
        failures.recovered();
        return next;
      },
      onError: (_, error) => isConflict(error) || isNotFound(error) || failures.failed(error),
    });
    const watch = <T>(name: string, changed = (): void => this.#changed()): InformerOptions<T> => ({
      fieldSelector: `metadata.name=${name}`,
      log,
      onChange: changed,
      onDelete: changed,
    });
    this.#offers = new Informer(client, advertisements, watch(node));
    this.#tunnels = new Informer(client, tunnelEndpoints, watch(node));
    const { namespace, name } = endRecordOf(node);
    const recordChanged = (): void => ((this.#written = undefined), this.#changed());
    this.#endRecords = new Informer(client, resources.leases, { ...watch<Lease>(name, recordChanged), namespace });
    this.#homeNodes = new Informer(client, resources.nodes, {
      log,
      transform: ({ metadata: { labels, annotations } = {}, spec: { podCIDR, podCIDRs } = {}, status }) => ({
        metadata: { labels, annotations },
        spec: { podCIDR, podCIDRs },
        status: { addresses: status?.addresses },
      }),
      onChange: (now, before) => sameJson(now, before, "resourceVersion") || this.#queue.add("node"),
      onDelete: () => this.#queue.add("node"),
    });
    const reoffer = (): void => this.#queue.addAfter("node", this.#advertisement ? offerGapMs : 0);
    this.#capacity = options.offer.manual ? undefined : new FreeCapacity(remote, options, reoffer);
  }

  /** Why no pod may be sent out now. */
  get refusal(): Cause | undefined {
    return this.#remote.outage ?? offerProblem(this.#facts());
  }

  get instance(): InstanceState {
    if (this.#hasEnded) return "gone";
    return this.#remote.outage ? "unknown" : "exists";
  }

  /** None with a manual offer, whose rights do not show them. */
  get remoteNodes(): Node[] {
    return this.#capacity?.nodes ?? [];
  }

  /** Resolves once the node is announced. */
  async start(): Promise<void> {
    const { signal } = this.#context;
    for (const informer of this.#informers) void informer.run(signal);
    await withDeadline(Infinity, signal, () => Promise.all(this.#informers.map(({ synced }) => synced)));
    await this.#remote.follow(() => this.#changed());
    void this.#queue.run(signal);
    this.#changed();
  }

  /** Resolves once `addresses` has been checked against the remote's ranges, as far as those can be known. */
  async checkRanges(): Promise<void> {
    await this.#capacity?.nodesAnswered;
    this.#announce();
  }

  /** Takes each change of a remote pod of ours. */
  observe(there: Pod, isGone = false): void {
    const { uid } = there.metadata;
    const waits = !isGone && isUnschedulable(there);
    if (waits === this.#unplaced.has(uid)) return;
    if (waits) this.#unplaced.set(uid, tenancyOf(there.spec));
    else this.#unplaced.delete(uid);
    // Room that is no longer there is taken back at once.
    this.#queue.addAfter("node", waits ? offerGapMs : 0);
  }

  get #informers(): Pick<Informer<object>, "run" | "synced" | "hasSynced">[] {
    return [this.#offers, this.#tunnels, this.#endRecords, this.#homeNodes];
  }

  get #advertisement(): Advertisement | undefined {
    return this.#offers.get({ name: this.#context.node });
  }

  get #endRecord(): Lease | undefined {
    return this.#written ?? this.#endRecords.get(endRecordOf(this.#context.node));
  }

  /** It lasts until the record is deleted, or somebody makes another offer. */
  get #hasEnded(): boolean {
    const ended = endedOffer(this.#endRecord);
    return ended !== undefined && (this.#advertisement?.metadata?.uid ?? ended) === ended;
  }

  #changed(): void {
    this.#announce();
    this.#queue.add("node");
  }

  #facts(): NodeFacts {
    const { node: name, options } = this.#context;
    const tunnel = this.#tunnels.get({ name });
    this.#hadTunnel = options.network === undefined && (this.#hadTunnel || tunnel !== undefined);
    return {
      name,
      advertisement: this.#advertisement,
      offerFailure: this.#capacity?.failure,
      capacityFor: (offered) => capacityWith(offered, [...this.#unplaced.values()], this.remoteNodes, options),
      needsTunnel: isTunnelled(options.network) || this.#hadTunnel,
      hasGateways: options.network === "gateway",
      tunnel,
      withheld: this.addresses.problem,
      outage: this.#remote.outage,
      defaultClass: defaultClassOf(options, name),
      peering: {
        version: 1,
        remoteId: this.#remote.id,
        remoteNamespaces: options.remoteNamespaces,
        suffixedNamespaces: options.suffixedNamespaces.length > 0 ? options.suffixedNamespaces : undefined,
        hadTunnel: this.#hadTunnel || undefined,
        podRanges: this.addresses.shownRanges,
      },
      nowMs: Date.now(),
    };
  }

  #announce(): void {
    if (!this.#informers.every(({ hasSynced }) => hasSynced)) return;
    const { log, options, node, setNode, removeNode } = this.#context;
    const { needsTunnel, tunnel } = this.#facts();
    const network = {
      network: this.#hadTunnel ? ("tunnel" as const) : options.network,
      tunnel: tunnel && { ...tunnel.spec },
      homeRanges: rangesAtHome(this.#homeNodes.values(), { node, remoteId: this.#remote.id }),
      bypassed: options.network === "gateway" ? rangesBesideGateways(this.#homeNodes.values()) : [],
      remoteRanges: this.remoteNodes.flatMap(podCIDRsOf).sort(),
    };
    const isReachable = needsTunnel ? tunnel?.status?.state === "Connected" : options.network === "direct";
    if (this.addresses.follow(network, isReachable)) this.#effects.networkChanged();
    if (this.#hasEnded) removeNode(node);
    else setNode(describeNode(this.#facts()));
    const warning = this.#hasEnded ? howToResume(node) : this.addresses.problem?.message;
    if (warning && warning !== this.#told) log.warn({}, warning);
    this.#told = warning;
  }

  async #reconcile(): Promise<{ againInMs: number }> {
    const { client, node: name, options, signal } = this.#context;
    const validForMs = options.offer.validFor;
    const [stored, record] = [this.#advertisement, this.#endRecord];
    if (this.#hasEnded && !stored) return this.#removeLeftNode().then(() => ({ againInMs: validForMs }));
    if (record && !this.#hasEnded)
      await client
        .delete(resources.leases, endRecordOf(name), { uid: record.metadata?.uid, signal })
        .catch(ignoreNotFound);
    const offer = this.#remote.outage ? undefined : this.#capacity?.offer();
    await writeAdvertisement(stored, { client, name, offer, validForMs, signal });
    const { deletionTimestamp, finalizers = [], uid = "" } = stored?.metadata ?? {};
    if (stored && deletionTimestamp && finalizers.includes(offerFinalizer)) {
      if (!this.#hasEnded) {
        if (!(await this.#effects.withdraw())) return { againInMs: 1000 };
        await this.#recordEnd(uid);
      }
      const metadata = { ...stored.metadata, finalizers: finalizers.filter((one) => one !== offerFinalizer) };
      await client.update(advertisements, { ...stored, metadata }, { signal });
    }
    const leftMs = Date.parse(stored?.spec.expires ?? "") - Date.now();
    return { againInMs: Math.min(validForMs / 6, leftMs > 0 ? leftMs + 1 : Infinity) };
  }

  /** Before the Advertisement is let go, so that no crash finds neither. */
  async #recordEnd(offerUid: string): Promise<void> {
    const { client, node, signal } = this.#context;
    const record = endRecord(node, offerUid);
    await client.create(resources.leases, record, { signal }).catch(ignoreConflict);
    if (!this.#endRecord) this.#written = record;
  }

  /** A crash may have come between the record and the Node's deletion. */
  async #removeLeftNode(): Promise<void> {
    const { client, node: name, signal } = this.#context;
    const { labels, uid } = this.#homeNodes.get({ name })?.metadata ?? {};
    if (labels?.[entryLabel] === asLabelValue(name))
      await client.delete(resources.nodes, { name }, { uid, signal }).catch(ignoreNotFound);
  }
}
