import { messageOf } from "../../exports/sdk.ts";
import type { Commands } from "./commands.ts";
import type { SlurmOptions } from "./options.ts";
import { parsePartitions, parseSinfo, sinfoArguments, unseenPartition } from "./partitions.ts";
import { pingArguments } from "./queue.ts";
import { toArguments } from "./sbatch-options.ts";

type Sight = ReturnType<typeof parseSinfo>;

/** Slurm has answered, and keeps that to itself. */
function isDenial(error: unknown): boolean {
  return messageOf(error).includes("Access/permission denied");
}

/** Finds the partitions by as much as the site's `PrivateData` lets a user see. */
export class Survey {
  readonly #commands: Commands;
  readonly #options: Pick<SlurmOptions, "partitions" | "flags">;
  /** slurmctld logs a question that it refuses as a security violation, so none is asked twice. */
  #sees: "hosts" | "partitions" | "nothing" = "hosts";
  #defaultPartition: string | undefined;

  constructor(commands: Commands, options: Pick<SlurmOptions, "partitions" | "flags">) {
    this.#commands = commands;
    this.#options = options;
  }

  /** Throws if Slurm does not answer. A hidden partition counts where it is named, or is the default and all are hidden. */
  async look(): Promise<Sight> {
    if (this.#options.partitions) return this.#list(["--all"]);
    const shown = await this.#list([]);
    if (shown.partitions.length > 0) return shown;
    const all = await this.#list(["--all"]);
    return { ...all, partitions: all.partitions.filter(({ isDefault }) => isDefault) };
  }

  async #list(flags: string[]): Promise<Sight> {
    const commands = this.#commands;
    const sees = this.#sees;
    if (sees === "nothing") return { partitions: await this.#unseen(), addresses: {} };
    try {
      if (sees === "hosts") return parseSinfo(await commands.run("sinfo", [...sinfoArguments, ...flags]));
      const output = await commands.run("scontrol", [...flags, "--oneliner", "show", "partition"]);
      return { partitions: parsePartitions(output), addresses: {} };
    } catch (error) {
      if (!isDenial(error)) throw error;
      this.#sees = sees === "hosts" ? "partitions" : "nothing";
      return this.#list(flags);
    }
  }

  async #unseen(): Promise<Sight["partitions"]> {
    // Only to learn whether Slurm answers.
    await this.#commands.run("squeue", pingArguments);
    const { partitions } = this.#options;
    if (partitions) return partitions.map((name) => unseenPartition(name, false));
    this.#defaultPartition ??= await this.#whereJobsGo();
    return [unseenPartition(this.#defaultPartition, true)];
  }

  async #whereJobsGo(): Promise<string> {
    const words = await this.#commands.tryJob(toArguments(this.#options.flags)).catch(messageOf);
    const name = / in partition ([^\s;]+)/.exec(words)?.[1];
    if (name) return name;
    throw new Error(`Slurm keeps its partitions private, so name them with the key partitions. ${words}`);
  }
}
