import { randomUUID } from "node:crypto";
import QuickLRU from "quick-lru";
import { EventRecorder, type Node, nodeReference } from "../../exports/kube.ts";
import {
  type BaseMetadata,
  type InstanceState,
  type ProviderContext,
  obtain,
  type Tunnel,
  type TunnelSender,
} from "../../exports/sdk.ts";
import { nodeNameOf, readRecord, recordedBase, writeRecord, type BaseRecord } from "./base-node.ts";
import { Base } from "./base.ts";
import { Baseline, readBaseline } from "./baseline.ts";
import type { BaselineModule } from "./deployments.ts";
import { LedgerStore } from "./ledger-store.ts";
import type { LedgerEntry } from "./ledger.ts";
import type { ModulesOptions } from "./options.ts";

/** In each second. A base sends a few in ten seconds, and three for each command. */
const maxMessages = { ofBase: 1000, inAll: 20_000 };

/** After we have removed a Node, the watch may still show it for a moment. */
const watchLagMs = 5000;

export interface ClusterFacts {
  baselineFor(base: BaseMetadata, held: LedgerEntry[]): Promise<BaselineModule[]>;
  node(name: string): Node | undefined;
}

/** The bases that are alive, and the tunnels that they are heard on. */
export class Bases {
  readonly #context: ProviderContext<ModulesOptions>;
  readonly #cluster: ClusterFacts;
  readonly #senders = new Map<string, TunnelSender>();
  /** By node. */
  readonly #bases = new Map<string, Base>();
  readonly #removed = new Map<string, NodeJS.Timeout>();
  /** By node: whether the last that we heard of a base was its goodbye. */
  readonly #saidGoodbye: QuickLRU<string, boolean>;
  /** By identity. */
  readonly #baselines: QuickLRU<string, Baseline>;
  readonly #ledgers: LedgerStore;
  readonly #events: EventRecorder;
  #second = { start: 0, all: 0, byBase: new Map<string, number>(), warned: false };

  constructor(context: ProviderContext<ModulesOptions>, cluster: ClusterFacts) {
    this.#context = context;
    this.#cluster = cluster;
    this.#ledgers = new LedgerStore(context);
    this.#events = new EventRecorder(context.client, { component: "farlet", log: context.log });
    void this.#events.run(context.signal);
    this.#saidGoodbye = new QuickLRU({ maxSize: context.options.maxBases });
    this.#baselines = new QuickLRU({ maxSize: context.options.maxBases });
  }

  get(node: string | undefined): Base | undefined {
    return this.#bases.get(node ?? "");
  }

  /** Only a base's own goodbye is proof. */
  instance(node: string): InstanceState {
    const base = this.get(node);
    if (base) return base.isReachable ? "exists" : "unknown";
    return this.#saidGoodbye.get(node) ? "gone" : "unknown";
  }

  all(): Base[] {
    return [...this.#bases.values()];
  }

  /** Follows a Node that an earlier run or another replica has written, or its removal. */
  follow(name: string): void {
    const [base, node] = [this.get(name), this.#cluster.node(name)];
    this.#ledgers.seen(name, node);
    if (base?.isOurs || this.#removed.has(name)) return;
    if (!node) return base?.end("its Node was removed");
    const recorded = recordedBase(node);
    if (!recorded || nodeNameOf(recorded.record.baseMetadata.identity, this.#context.options.env) !== name) return;
    if (base) base.follow(recorded.record, recorded.isSilent);
    else this.#tellBaseline(this.#add(recorded.record, { isSilent: recorded.isSilent, isFresh: false }));
  }

  serve(node: string, term: AbortSignal, podsKnown: Promise<void>): void {
    const base = this.get(node);
    if (!base) return;
    void base.serve(term, podsKnown);
    const { record, at = 0 } = base.overheard ?? {};
    base.overheard = undefined;
    if (record && performance.now() - at < this.#context.options.unreachableAfter) this.#takeIfOwn(base, record);
  }

  /** A heartbeat, or a request for the baseline, has reached another replica. */
  told(node: string, message: string): void {
    const [base, record, baseline] = [this.get(node), readRecord(message), readBaseline(message)];
    if (base && baseline) {
      this.#baseline(base.record.baseMetadata.identity).set(baseline);
      base.modules?.reconcile();
    }
    if (base && record && base === this.#find(record.baseMetadata)) this.#takeIfOwn(base, record);
  }

  async open(tunnel: Tunnel): Promise<void> {
    const { options, log, signal } = this.#context;
    const { name } = tunnel;
    if (this.#senders.has(name)) throw new Error(`two tunnels are named ${name}`);
    const sender = await tunnel.start({
      env: options.env,
      log: log.child({ tunnel: name }),
      signal,
      heartbeat: (heartbeat, source) => this.#heartbeat({ ...heartbeat, source, tunnel: name }, tunnel),
      report: (identity, report) => {
        this.#count(identity);
        const base = this.#find({ identity });
        if (base?.record.tunnel === name) base.take(report);
      },
      baseline: async (metadata) => {
        this.#count(metadata.identity);
        const held = this.#ledgers.entriesOf(nodeNameOf(metadata.identity, options.env));
        const modules = await this.#cluster.baselineFor(metadata, held);
        const entries = modules.map(({ entry }) => entry);
        this.#baseline(metadata.identity).set({ id: randomUUID(), ageMs: 0, entries });
        if (!tunnel.broadcasts) this.#tellBaseline(this.#find(metadata));
        this.#find(metadata)?.modules?.reconcile();
        return modules.map(({ request }) => request);
      },
    });
    this.#senders.set(name, sender);
  }

  #baseline(identity: string): Baseline {
    return obtain(this.#baselines, identity, () => new Baseline());
  }

  /** Only the node's holder keeps the ledger, without which the baseline's modules would be nobody's. */
  #tellBaseline(base: Base | undefined): void {
    const baseline = base && !base.isOurs && this.#baseline(base.record.baseMetadata.identity).toTell;
    if (baseline) this.#context.tellHolder(base.node, JSON.stringify({ baseline }));
  }

  #find({ identity }: Pick<BaseMetadata, "identity">): Base | undefined {
    return this.get(nodeNameOf(identity, this.#context.options.env));
  }

  #heartbeat(record: BaseRecord, { broadcasts }: Tunnel): void {
    const { identity } = record.baseMetadata;
    this.#count(identity);
    const base = this.#find({ identity });
    if (base?.record.tunnel === record.tunnel && base.isRivalledBy(record)) {
      base.ask("health");
      this.#refuse(identity, `a base at ${base.record.source}, port ${base.record.port}, has this identity`);
    }
    if (base?.isOurs) return this.#takeIfOwn(base, record);
    if (base) {
      this.#saidGoodbye.set(base.node, record.state !== "activated" && !base.isRivalledBy(record));
      base.overheard = { record, at: performance.now() };
      if (broadcasts && base.isReachable) return;
      // This message may overtake the one with the baseline.
      const baseline = this.#baseline(identity).toTell;
      return this.#context.tellHolder(base.node, writeRecord(record, { baseline }));
    }
    if (record.state !== "activated") return;
    const { maxBases } = this.#context.options;
    if (this.#bases.size >= maxBases) this.#refuse(identity, `farlet has its maxBases of ${maxBases}`);
    this.#add(record, { isSilent: false, isFresh: true });
  }

  #takeIfOwn(base: Base, record: BaseRecord): void {
    if (base.isRivalledBy(record)) return;
    this.#saidGoodbye.set(base.node, record.state !== "activated");
    base.heartbeat(record);
  }

  #add(record: BaseRecord, state: { isSilent: boolean; isFresh: boolean }): Base {
    const base = new Base(record, state, {
      context: this.#context,
      senders: this.#senders,
      baselineOf: (identity) => this.#baseline(identity),
      ledgers: this.#ledgers,
      nodeEvent: (name, event) =>
        this.#events.record(nodeReference(this.#cluster.node(name) ?? { metadata: { name } }), {
          ...event,
          host: name,
        }),
      died: ({ node }) => this.#died(node),
    });
    this.#saidGoodbye.set(base.node, false);
    this.#bases.set(base.node, base);
    return base;
  }

  #died(node: string): void {
    this.#bases.delete(node);
    clearTimeout(this.#removed.get(node));
    const lookAgain = (): void => {
      this.#removed.delete(node);
      // The base may have come back at another replica.
      if (!this.get(node) && !this.#context.signal.aborted) this.follow(node);
    };
    this.#removed.set(node, setTimeout(lookAgain, watchLagMs).unref());
  }

  #count(identity: string): void {
    const now = performance.now();
    if (now - this.#second.start >= 1000) this.#second = { start: now, all: 0, byBase: new Map(), warned: false };
    const second = this.#second;
    const own = second.byBase.get(identity) ?? 0;
    if (own >= maxMessages.ofBase || second.all >= maxMessages.inAll) this.#refuse(identity, "too many messages");
    second.byBase.set(identity, own + 1);
    second.all++;
  }

  #refuse(identity: string, why: string): never {
    if (!this.#second.warned) this.#context.log.warn({ identity: identity.slice(0, 100), why }, "a base is refused");
    this.#second.warned = true;
    throw new Error(why);
  }
}
