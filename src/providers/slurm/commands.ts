import { join } from "node:path";
import { resolvePath } from "../../exports/host.ts";
import type { Site } from "../../exports/pods.ts";
import type { ProviderContext } from "../../exports/sdk.ts";
import type { SlurmOptions } from "./options.ts";

const names = ["sbatch", "squeue", "sinfo", "scancel", "scontrol"] as const;
export type CommandName = (typeof names)[number];

/** What a command wrote to its standard error, on one line and without its own name. */
export function wordsOf(stderr: string): string {
  const lines = stderr.split("\n").map((line) => line.replace(/^s\w+: (error: )?/, "").trim());
  return [...new Set(lines.filter(Boolean))].join("; ").slice(0, 1000);
}

/** Slurm's client programs. */
export interface Commands {
  paths: Record<CommandName, string>;
  /** Gives the output, or throws Slurm's own words. */
  run(name: CommandName, args: readonly string[]): Promise<string>;
  /** Gives what Slurm would do with a job that has these options, or throws why it would refuse it. */
  tryJob(options: readonly string[]): Promise<string>;
}

export async function findCommands(
  site: Site,
  { options: { binDir }, baseDir }: Pick<ProviderContext<SlurmOptions>, "options" | "baseDir">,
): Promise<Commands> {
  const remedy =
    "run farlet on a login node or give it one with the key ssh, or name the folder of Slurm's programs with the key binDir";
  const paths = {} as Commands["paths"];
  for (const name of names) {
    paths[name] = await site.requireProgram(binDir ? join(resolvePath(baseDir, binDir), name) : name, remedy);
  }
  async function call(name: CommandName, args: readonly string[]): Promise<{ stdout: string; stderr: string }> {
    const { failure, ...output } = await site.run(paths[name], args);
    if (failure) throw new Error(`${name}: ${wordsOf(output.stderr) || failure}`);
    return output;
  }
  return {
    paths,
    run: async (name, args) => (await call(name, args)).stdout,
    tryJob: async (options) => wordsOf((await call("sbatch", [...options, "--test-only", "--wrap=true"])).stderr),
  };
}
