import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { readReplaceable, writeFileAtomic } from "../../exports/host.ts";
import type { Site, SiteFacts } from "../../exports/pods.ts";
import { messageOf, type NodeDescription, type ProviderContext, sleep } from "../../exports/sdk.ts";
import type { Commands } from "./commands.ts";
import type { SlurmOptions } from "./options.ts";
import { describePartition, nodeName, widened } from "./partition-node.ts";
import { parseConfig, parseSystems, type HostSystem, type Partition } from "./partitions.ts";
import { Survey } from "./survey.ts";

export type KnownPartition = Partition & HostSystem;

/** `partitions.json`, by which a farlet that starts during an outage knows its nodes. */
interface Remembered {
  version: 1;
  partitions: KnownPartition[];
}

export interface PartitionNodesOptions {
  context: ProviderContext<SlurmOptions>;
  commands: Commands;
  site: Site;
  /** The file in which jobs look up their host. */
  siteFacts: string;
  storageBytes: number;
  hasPods(node: string): boolean;
  /** Some pod has not ended. */
  isBusy(): boolean;
}

/** Hosts change more slowly than jobs, and matter little while no pod runs and none is kept away. */
const pollsForEachLook = { outage: 1, needed: 3, someClosed: 12, idle: 60 };
/** How long a start that knows its nodes waits for newer figures. */
const patienceMs = 2000;
const systemsLastMs = { busy: 600_000, idle: 3_600_000 };

/** Keeps a node for each partition. */
export class PartitionNodes {
  /** Why Slurm could not be asked, until it next can. */
  outage: string | undefined;
  readonly #options: PartitionNodesOptions;
  readonly #file: string;
  readonly #survey: Survey;
  /** By node. */
  readonly #partitions = new Map<string, KnownPartition>();
  readonly #written = new Map<string, string>();
  #pressure: NonNullable<NodeDescription["conditions"]> = [];
  #extraRoom: ReadonlyMap<string, Record<string, bigint>> = new Map();
  #mistake: string | undefined;
  #config: ReturnType<typeof parseConfig> = {};
  #systems = { hosts: "", askedAt: -Infinity, byHost: new Map<string, HostSystem>() };

  constructor(options: PartitionNodesOptions) {
    this.#options = options;
    this.#survey = new Survey(options.commands, options.context.options);
    this.#file = join(options.context.stateDir, "partitions.json");
    for (const partition of readReplaceable<Remembered>(this.#file, 1)?.partitions ?? []) this.#set(partition);
  }

  partitionOf(node: string): KnownPartition | undefined {
    return this.#partitions.get(node);
  }

  all(): KnownPartition[] {
    return [...this.#partitions.values()];
  }

  /** Resolves once the nodes are announced, and keeps them current from then on. */
  async start(): Promise<void> {
    const { signal, options } = this.#options.context;
    const first = this.#refresh();
    await (this.#partitions.size > 0 ? Promise.race([first, sleep(patienceMs, signal)]) : first);
    if (this.#mistake && this.#partitions.size === 0) throw new Error(this.#mistake);
    this.#announce();
    void first.then(async () => {
      for (let polls = 1; !signal.aborted; polls++) {
        await sleep(options.pollInterval, signal);
        if (signal.aborted || polls < this.#pollsForLook()) continue;
        polls = 0;
        await this.#refresh();
      }
    });
  }

  /** Takes the outcome of any query of the controller. */
  heard(failure: string | undefined): void {
    const { log, signal } = this.#options.context;
    if (signal.aborted || !failure === !this.outage) return;
    this.outage = failure;
    if (failure && this.#partitions.size === 0)
      log.warn({ error: failure }, "cannot ask Slurm for its partitions; retrying");
    this.#announce();
  }

  /** The first words of an outage, such as of a connection that broke, give way to those that last. */
  #failed(failure: string): void {
    if (this.outage && this.outage !== failure && !this.#options.context.signal.aborted) {
      this.outage = failure;
      this.#announce();
    }
    this.heard(failure);
  }

  setPressure(conditions: NonNullable<NodeDescription["conditions"]>): void {
    this.#pressure = conditions;
    this.#announce();
  }

  /** By node and resource, in billionths, what it has beyond its partition. */
  setExtraRoom(room: ReadonlyMap<string, Record<string, bigint>>): void {
    if (isDeepStrictEqual(room, this.#extraRoom)) return;
    this.#extraRoom = room;
    this.#announce();
  }

  /** A pod that waits for a closed node is never seen here, so only a look can let it in. */
  #pollsForLook(): number {
    if (this.outage) return pollsForEachLook.outage;
    const open = this.all().filter(({ availability, usableHosts }) => availability === "up" && usableHosts > 0);
    if (this.#options.isBusy() || open.length === 0) return pollsForEachLook.needed;
    return open.length < this.#partitions.size ? pollsForEachLook.someClosed : pollsForEachLook.idle;
  }

  #set(partition: KnownPartition): void {
    this.#partitions.set(nodeName(this.#options.context.node, partition.name), partition);
  }

  #announce(): void {
    const { context, storageBytes } = this.#options;
    const given = { "ephemeral-storage": `${Math.floor(storageBytes / 1024)}Ki`, ...context.options.capacity };
    const settings = { ...context.options, capacity: given };
    for (const [name, partition] of this.#partitions) {
      const node = describePartition(name, partition, this.outage, settings);
      const capacity = widened(node.capacity ?? {}, this.#extraRoom.get(name));
      context.setNode({ ...node, capacity, conditions: [...(node.conditions ?? []), ...this.#pressure] });
    }
  }

  async #refresh(): Promise<void> {
    const { context, site, siteFacts } = this.#options;
    const wanted = context.options.partitions;
    const sight = await this.#survey.look().catch((error: unknown) => this.#failed(messageOf(error)));
    if (!sight) return;
    const { partitions: all, addresses } = sight;
    const partitions = all.filter(({ name }) => wanted?.includes(name) ?? true);
    const isKnown = (name: string): boolean => [...all, ...this.#partitions.values()].some((one) => one.name === name);
    const unknown = wanted?.find((name) => !isKnown(name));
    if (this.#written.size === 0 && (unknown !== undefined || all.length === 0)) {
      const names = all.map(({ name }) => name).join(", ") || "none";
      this.#mistake = `Slurm shows no partition${unknown ? ` ${unknown}` : ""}; it has ${names}`;
      context.log.warn({}, this.#mistake);
    }
    const systems = await this.#systemsOf(partitions);
    this.#retire(partitions);
    for (const partition of partitions) {
      const before = this.partitionOf(nodeName(context.node, partition.name));
      this.#set({ ...before, ...partition, ...systems.get(partition.sample ?? "") });
    }
    this.outage = undefined;
    await this.#write(siteFacts, { version: 1, hosts: addresses, ...this.#config }, site.writeFileAtomic);
    await this.#write(this.#file, { version: 1, partitions: this.all() }, writeFileAtomic);
    this.#announce();
  }

  /** A node outlasts its partition while it has pods. It is closed first, since only a node that we serve can be deleted. */
  #retire(present: Partition[]): void {
    for (const [node, partition] of this.#partitions) {
      if (present.some(({ name }) => name === partition.name)) continue;
      const wasClosed = partition.availability === "gone" && this.#written.size > 0;
      if (!wasClosed || this.#options.hasPods(node)) this.#set({ ...partition, availability: "gone", isBusy: true });
      else if (this.#partitions.delete(node)) this.#options.context.removeNode(node);
    }
  }

  async #systemsOf(partitions: Partition[]): Promise<Map<string, HostSystem>> {
    const hosts = [...new Set(partitions.flatMap(({ sample }) => sample ?? []))].join(",");
    const lastMs = systemsLastMs[this.#options.isBusy() ? "busy" : "idle"];
    if (hosts !== this.#systems.hosts || performance.now() - this.#systems.askedAt > lastMs) {
      const args = ["--all", "--oneliner", "show", "node", hosts];
      const output = hosts && (await this.#options.commands.run("scontrol", args).catch(() => ""));
      this.#systems = { hosts, askedAt: performance.now(), byHost: parseSystems(output) };
      const config = await this.#options.commands.run("scontrol", ["show", "config"]).catch(() => "");
      this.#config = { ...this.#config, ...parseConfig(config) };
    }
    return this.#systems.byHost;
  }

  async #write(
    file: string,
    value: Remembered | SiteFacts,
    write: (file: string, text: string) => unknown,
  ): Promise<void> {
    const text = JSON.stringify(value);
    try {
      if (text !== this.#written.get(file)) await write(file, text);
      this.#written.set(file, text);
    } catch (error) {
      this.#options.context.log.warn({ file, error: messageOf(error) }, "cannot write a file; retrying");
    }
  }
}
