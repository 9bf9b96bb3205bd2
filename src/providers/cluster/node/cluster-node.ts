import { sameJson } from "../../../kube/equality.ts";
import { isConflict } from "../../../kube/errors.ts";
import { FailureLog } from "../../../kube/failure-log.ts";
import { Informer } from "../../../kube/informer.ts";
import { withDeadline } from "../../../kube/time.ts";
import { WorkQueue } from "../../../kube/work-queue.ts";
import type { Cause, InstanceState, ProviderContext } from "../../../provider.ts";
import type { ClusterOptions } from "../options.ts";
import { remapBy, type Remap } from "../remap.ts";
import type { Remote } from "../remote/remote.ts";
import { offerFinalizer, writeAdvertisement } from "./advertiser.ts";
import { describeNode, offerProblem, type NodeFacts, type Peering } from "./describe.ts";
import { FreeCapacity } from "./free-capacity.ts";
import { advertisements, tunnelEndpoints, type Advertisement, type TunnelEndpoint } from "./kinds.ts";

export interface NodeEffects {
  /** `toHome` and `toRemote` give other addresses now. */
  networkChanged(): void;
  /** Takes a step in removing our pods and copies, and says whether none is left. */
  withdraw(): Promise<boolean>;
}

/** A busy remote changes all the time, and each new offer costs three writes. */
const offerGapMs = 2000;
const withheld: Remap = () => undefined;

/** Keeps the node as its Advertisement, its TunnelEndpoint and the remote's health say. */
export class ClusterNode {
  /** Remote pods' addresses as they are shown at home, and the other way. */
  toHome: Remap = withheld;
  toRemote: Remap = withheld;
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #effects: NodeEffects;
  readonly #offers: Informer<Advertisement>;
  readonly #tunnels: Informer<TunnelEndpoint>;
  readonly #capacity: FreeCapacity | undefined;
  readonly #queue: WorkQueue<"node">;
  #hadTunnel: boolean;
  #network: unknown;
  /** After a deletion farlet makes no new offer until it is restarted, or somebody else has made one. */
  #withdrawnUid: string | undefined;

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, peering: Peering, effects: NodeEffects) {
    const { client, log, node, options } = context;
    [this.#context, this.#remote, this.#effects, this.#hadTunnel] = [
      context,
      remote,
      effects,
      peering.hadTunnel ?? false,
    ];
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
      onError: (_, error) => isConflict(error) || failures.failed(error),
    });
    const changed = (): void => this.#changed();
    const watch = { fieldSelector: `metadata.name=${node}`, log, onChange: changed, onDelete: changed };
    this.#offers = new Informer(client, advertisements, watch);
    this.#tunnels = new Informer(client, tunnelEndpoints, watch);
    const reoffer = (): void => this.#queue.addAfter("node", this.#advertisement ? offerGapMs : 0);
    this.#capacity = options.offer.manual ? undefined : new FreeCapacity(remote, options, reoffer);
  }

  /** Why no pod may be sent out now. */
  get refusal(): Cause | undefined {
    return this.#remote.outage ?? offerProblem(this.#facts());
  }

  get instance(): InstanceState {
    if (this.#withdrawnUid) return "gone";
    return this.#remote.outage ? "unknown" : "exists";
  }

  /** Resolves once the node is announced. */
  async start(): Promise<void> {
    const { signal } = this.#context;
    for (const informer of [this.#offers, this.#tunnels]) void informer.run(signal);
    await withDeadline(Infinity, signal, () => Promise.all([this.#offers.synced, this.#tunnels.synced]));
    await this.#remote.follow(() => this.#changed());
    void this.#queue.run(signal);
    this.#changed();
  }

  get #advertisement(): Advertisement | undefined {
    return this.#offers.get({ name: this.#context.node });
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
      needsTunnel: options.network === "tunnel" || this.#hadTunnel,
      tunnel,
      outage: this.#remote.outage,
      peering: {
        version: 1,
        remoteId: this.#remote.id,
        remoteNamespaces: options.remoteNamespaces,
        hadTunnel: this.#hadTunnel || undefined,
      },
      nowMs: Date.now(),
    };
  }

  #announce(): void {
    if (!this.#offers.hasSynced || !this.#tunnels.hasSynced) return;
    const { options, node, setNode, removeNode } = this.#context;
    const facts = this.#facts();
    const { advertisement, needsTunnel, tunnel } = facts;
    if (advertisement && advertisement.metadata?.uid !== this.#withdrawnUid) this.#withdrawnUid = undefined;
    if (this.#withdrawnUid) removeNode(node);
    else setNode(describeNode(facts));

    const isReached = needsTunnel ? tunnel !== undefined : options.network !== "none";
    const network = { isReached, ...(needsTunnel && tunnel?.spec) };
    if (sameJson(network, this.#network)) return;
    this.toHome = isReached ? remapBy(network.remotePods) : withheld;
    this.toRemote = isReached ? remapBy(network.homePods) : withheld;
    this.#network = network;
    this.#effects.networkChanged();
  }

  async #reconcile(): Promise<{ againInMs: number }> {
    const { client, node: name, options, signal } = this.#context;
    const validForMs = options.offer.validFor;
    const stored = this.#advertisement;
    if (this.#withdrawnUid && !stored) return { againInMs: validForMs };
    const offer = this.#remote.outage ? undefined : this.#capacity?.offer();
    await writeAdvertisement(stored, { client, name, offer, validForMs, signal });
    const { deletionTimestamp, finalizers = [], uid } = stored?.metadata ?? {};
    if (stored && deletionTimestamp && finalizers.includes(offerFinalizer)) {
      if (!(await this.#effects.withdraw())) return { againInMs: 1000 };
      this.#withdrawnUid = uid;
      const metadata = { ...stored.metadata, finalizers: finalizers.filter((one) => one !== offerFinalizer) };
      await client.update(advertisements, { ...stored, metadata }, { signal });
    }
    const leftMs = Date.parse(stored?.spec.expires ?? "") - Date.now();
    return { againInMs: Math.min(validForMs / 6, leftMs > 0 ? leftMs + 1 : Infinity) };
  }
}
