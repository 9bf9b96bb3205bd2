import { execFile } from "node:child_process";
import { join } from "node:path";
import { requireProgram } from "../../exports/host.ts";

const names = ["sbatch", "squeue", "sinfo", "scancel", "scontrol"] as const;
export type CommandName = (typeof names)[number];

/** With its controller down, a client tries for about 20 s before it says so. */
const deadlineMs = 60_000;
const maxOutputBytes = 64 * 1024 * 1024;

/** Variables such as SBATCH_PARTITION and SQUEUE_STATES would change what a command does, and SLURM_* reach the job. */
function clientEnvironment(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const changesCommands = /^(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SRUN|SALLOC|SLURMD?)_(?!CONF$|CONF_SERVER$)/;
  return { ...Object.fromEntries(Object.entries(env).filter(([name]) => !changesCommands.test(name))), LC_ALL: "C" };
}

/** What a command wrote to its standard error, on one line and without its own name. */
export function wordsOf(stderr: string): string {
  const lines = stderr.split("\n").map((line) => line.replace(/^s\w+: (error: )?/, "").trim());
  return [...new Set(lines.filter(Boolean))].join("; ").slice(0, 1000);
}

/** Slurm's client programs. */
export class Commands {
  readonly env = clientEnvironment(process.env);
  readonly paths: Record<CommandName, string>;
  readonly #signal: AbortSignal;

  constructor(binDir: string | undefined, signal: AbortSignal) {
    const remedy = "run farlet on a login node, or name the folder of Slurm's programs with the key binDir";
    const entries = names.map((name) => [name, requireProgram(binDir ? join(binDir, name) : name, remedy)]);
    this.paths = Object.fromEntries(entries) as Record<CommandName, string>;
    this.#signal = signal;
  }

  /** Gives the output, or throws Slurm's own words. */
  run(name: CommandName, args: readonly string[]): Promise<string> {
    const options = { env: this.env, cwd: "/", signal: this.#signal, timeout: deadlineMs, maxBuffer: maxOutputBytes };
    return new Promise((resolve, reject) => {
      execFile(this.paths[name], args, { ...options, killSignal: "SIGKILL" }, (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        const silence = error.killed
          ? `no answer within ${deadlineMs / 1000} s`
          : `it failed with ${error.code ?? error.signal}`;
        reject(new Error(`${name}: ${wordsOf(stderr) || silence}`, { cause: error }));
      });
    });
  }
}
