import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { withDeadline } from "../../async/time.ts";
import { DaemonGroup } from "../daemon-group.ts";
import type { DaemonSpec } from "../daemon.ts";
import { runProgram } from "../run-program.ts";
import { waitFor } from "../wait.ts";
import type { Endpoint, Plan } from "./config-files.ts";
import type { Family } from "./family.ts";
import type { SlurmFolder } from "./folder.ts";
import type { SlurmPrograms } from "./programs.ts";

export interface Setup {
  folder: SlurmFolder;
  paths: SlurmPrograms["paths"];
  env: Record<string, string>;
  plan: Plan;
  family: Family;
}

/** Twice `KillWait`, and some. */
const cancelWithinMs = 15_000;

/** The daemons of one private Slurm, on one set of ports. */
export class Daemons extends DaemonGroup {
  readonly #setup: Setup;

  constructor(setup: Setup) {
    super();
    this.#setup = setup;
  }

  /** Resolves once jobs can run. On any failure, or an abort, nothing is left running. */
  async startAll(signal: AbortSignal | undefined): Promise<void> {
    const inOrder = async (): Promise<void> => {
      await this.#startMunge();
      await this.startController();
      await Promise.all(this.#setup.plan.hosts.filter(({ down }) => !down).map(({ name }) => this.startHost(name)));
    };
    try {
      await this.startUp(signal, inOrder);
    } catch (error) {
      await this.#endAll();
      throw error;
    }
  }

  startController(): Promise<void> {
    const { paths, plan } = this.#setup;
    return this.#start("slurmctld", [...plan.controller.command, paths.slurmctld, "-D"], 10_000, async (signal) => {
      // A client that finds the port closed waits for seconds before it tries again.
      await accepts(plan.controller, signal);
      await this.#ask("sinfo", [], signal);
      return { done: true };
    });
  }

  async stopController(): Promise<void> {
    await this.stop("slurmctld");
  }

  async startHost(name: string): Promise<void> {
    const { paths } = this.#setup;
    const host = this.#host(name);
    const command = [...host.command, paths.slurmd, "-D", "-N", name, "-d", paths.slurmstepd];
    await this.#start(`slurmd-${name}`, command, 0, async (signal) => {
      await accepts(host, signal);
      const shown = await this.#ask("scontrol", ["show", "node", name], signal);
      const state = /\bState=(\S+)/.exec(shown)?.[1] ?? "UNKNOWN";
      const isUp = !/UNKNOWN|DOWN|NOT_RESPONDING/.test(state) && !shown.includes("SlurmdStartTime=None");
      return isUp ? { done: true } : { waiting: `its state is ${state}` };
    });
  }

  async stopHost(name: string): Promise<void> {
    await this.stop(`slurmd-${this.#host(name).name}`);
  }

  /** Jobs get Slurm's usual time to end. What is left of them then is killed with the daemons. */
  async stopAll(): Promise<void> {
    if (this.areAllRunning) await this.#cancelJobs().catch(() => {});
    await this.#endAll();
  }

  #cancelJobs(): Promise<true> {
    return withDeadline(cancelWithinMs, undefined, async (signal) => {
      await this.#ask("scancel", [`--user=${process.getuid?.()}`], signal);
      return waitFor<true>(cancelWithinMs, signal, async () =>
        (await this.#ask("squeue", ["--all", "--noheader"], signal)) ? { waiting: "jobs are left" } : { done: true },
      );
    });
  }

  async #endAll(): Promise<void> {
    await this.close("the private Slurm has been stopped", [["slurmctld"]]);
    await this.#setup.family.end();
  }

  #startMunge(): Promise<void> {
    const { folder, paths } = this.#setup;
    const socket = folder.path("munge/socket");
    rmSync(socket, { force: true });
    const files = ["key", "pid", "seed"].map((name) => `--${name}-file=${folder.path("munge", name)}`);
    // Without --force, munged insists on a socket that every user can reach.
    const command = [paths.munged, "--foreground", "--force", `--socket=${socket}`, ...files];
    return this.#start("munged", command, 0, async () =>
      existsSync(socket) ? { done: true } : { waiting: "it has no socket" },
    );
  }

  #start(name: string, command: string[], graceMs: number, isReady: DaemonSpec["isReady"]): Promise<void> {
    const { folder, family, env } = this.#setup;
    const spec = { name, command: [...family.command, ...command], folder: folder.path(), graceMs, isReady };
    return this.run(name, { ...spec, env: { PATH: process.env.PATH, ...env } });
  }

  #host(name: string): Plan["hosts"][number] {
    const host = this.#setup.plan.hosts.find((candidate) => candidate.name === name);
    if (!host) throw new Error(`the private Slurm has no host ${name}`);
    return host;
  }

  #ask(program: keyof Setup["paths"], args: string[], signal: AbortSignal): Promise<string> {
    const { paths, env } = this.#setup;
    return runProgram(paths[program], args, { env, timeoutMs: 30_000, signal });
  }
}

async function accepts({ address, port }: Endpoint, parent: AbortSignal): Promise<void> {
  const socket = connect(port, address).on("error", () => {});
  await withDeadline(5000, parent, (signal) => once(socket, "connect", { signal })).finally(() => socket.destroy());
}
