import { RecentMap } from "../../kube/recent-map.ts";
import type { Node } from "../../kube/types.ts";
import type { BaseMetadata, InstallRequest, ProviderContext, Tunnel, TunnelSender } from "../../provider.ts";
import { nodeNameOf, recordedBase, type BaseRecord } from "./base-node.ts";
import { Base } from "./base.ts";
import { keyOf } from "./module-table.ts";
import type { ModulesOptions } from "./options.ts";

/** In each second. A base sends a few in ten seconds, and three for each command. */
const maxMessages = { ofBase: 1000, inAll: 20_000 };

/** The bases that are alive, and the tunnels that they are heard on. */
export class Bases {
  readonly #context: ProviderContext<ModulesOptions>;
  readonly #baselineFor: (base: BaseMetadata) => Promise<InstallRequest[]>;
  readonly #senders = new Map<string, TunnelSender>();
  /** By node. */
  readonly #bases = new Map<string, Base>();
  /** By identity. */
  readonly #baselines: RecentMap<{ keys: string[] }>;
  #second = { start: 0, all: 0, byBase: new Map<string, number>(), warned: false };

  constructor(
    context: ProviderContext<ModulesOptions>,
    baselineFor: (base: BaseMetadata) => Promise<InstallRequest[]>,
  ) {
    this.#context = context;
    this.#baselineFor = baselineFor;
    this.#baselines = new RecentMap(2 * context.options.maxBases);
  }

  get(node: string | undefined): Base | undefined {
    return this.#bases.get(node ?? "");
  }

  all(): Base[] {
    return [...this.#bases.values()];
  }

  /** Takes up the base of a Node from before our start. It has the whole of its time to be heard. */
  adopt(node: Node): void {
    const record = recordedBase(node);
    if (record && !this.get(node.metadata?.name)) this.#add(record);
  }

  async open(tunnel: Tunnel): Promise<void> {
    const { options, log, signal } = this.#context;
    const { name } = tunnel;
    if (this.#senders.has(name)) throw new Error(`two tunnels are named ${name}`);
    const sender = await tunnel.start({
      env: options.env,
      log: log.child({ tunnel: name }),
      signal,
      heartbeat: (heartbeat, source) => this.#heartbeat({ ...heartbeat, source, tunnel: name }),
      report: (identity, report) => {
        this.#count(identity);
        const base = this.#find({ identity });
        if (base?.record.tunnel === name) base.take(report);
      },
      baseline: async (metadata) => {
        this.#count(metadata.identity);
        const modules = await this.#baselineFor(metadata);
        this.#baseline(metadata.identity).keys = modules.map(keyOf);
        return modules;
      },
    });
    this.#senders.set(name, sender);
  }

  #baseline(identity: string): { keys: string[] } {
    return this.#baselines.obtain(identity, () => ({ keys: [] }));
  }

  #find({ identity }: Pick<BaseMetadata, "identity">): Base | undefined {
    return this.get(nodeNameOf(identity, this.#context.options.env));
  }

  #heartbeat(record: BaseRecord): void {
    const { identity } = record.baseMetadata;
    this.#count(identity);
    const base = this.#find({ identity });
    if (base?.isReachable && base.record.tunnel !== record.tunnel) return;
    if (base?.isReachable && base.record.source !== record.source) {
      this.#refuse(identity, `a base at ${base.record.source} has this identity`);
    }
    if (base) return base.heartbeat(record);
    if (record.state !== "activated") return;
    const { maxBases } = this.#context.options;
    if (this.#bases.size >= maxBases) this.#refuse(identity, `farlet has its maxBases of ${maxBases}`);
    this.#add(record);
  }

  #add(record: BaseRecord): void {
    const base = new Base(record, {
      context: this.#context,
      senders: this.#senders,
      inBaseline: (identity, module) => this.#baseline(identity).keys.includes(keyOf(module)),
      died: ({ node }) => this.#bases.delete(node),
    });
    this.#bases.set(base.node, base);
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
