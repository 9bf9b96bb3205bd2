import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { freePort } from "../control-plane/ports.ts";
import { PortTakenError } from "../daemon.ts";
import { requireLinux } from "../platform.ts";
import type { Progress } from "../progress.ts";
import { runProgram } from "../run-program.ts";
import { writeClients, writeConfigFiles, type Endpoint, type Plan } from "./config-files.ts";
import { Daemons } from "./daemons.ts";
import { startFamily } from "./family.ts";
import { SlurmFolder } from "./folder.ts";
import { checkLayout, defaultLayout, type Layout, type Place } from "./layout.ts";
import { onLoopback } from "./loopback.ts";
import { findSlurm } from "./programs.ts";

export interface SlurmOptions extends Partial<Layout> {
  /** Keeps Slurm's state across restarts. Default: a temporary folder, which `stop` removes. */
  dir?: string;
  /** A folder that holds Slurm's daemons. Default: `FARLET_BIN_DIR`. Without either they are unpacked or found. */
  binDir?: string;
  /** Lines for slurm.conf, such as `MinJobAge=5`. Each replaces our own line with the same key. */
  settings?: string[];
  /** @internal Where slurmctld runs, if a host is elsewhere and cannot reach loopback. */
  controller?: Place;
  onProgress?: Progress;
  /** Gives up the start, and leaves no process. It has no effect once Slurm is up. */
  signal?: AbortSignal;
}

export interface PrivateSlurm {
  dir: string;
  /** Holds sbatch, squeue, sinfo, scancel, scontrol, srun and sacct, which need nothing in their environment. */
  binDir: string;
  /** The path of slurm.conf. */
  conf: string;
  /** The variables that the programs in `binDir` set for themselves. */
  env: Record<string, string>;
  /** Resolves, with the end of its log, when a daemon dies that was not stopped. Never rejects. */
  failure: Promise<Error>;
  /** Stops slurmctld alone. Jobs run on. */
  stopController(): Promise<void>;
  startController(): Promise<void>;
  /** Kills a host's slurmd. Its jobs run on. */
  stopHost(name: string): Promise<void>;
  startHost(name: string): Promise<void>;
  /** Cancels every job, and resolves once no process is left. Safe to repeat. */
  stop(): Promise<void>;
}

const portAttempts = 5;

/** Starts a private munged, slurmctld and slurmd on loopback, and waits until jobs can run. */
export async function startSlurm(options: SlurmOptions = {}): Promise<PrivateSlurm> {
  requireLinux();
  const layout = {
    hosts: options.hosts ?? defaultLayout.hosts,
    partitions: options.partitions ?? defaultLayout.partitions,
  };
  checkLayout(layout);
  const dir = options.dir === undefined ? mkdtempSync(join(tmpdir(), "farlet-slurm-")) : resolve(options.dir);
  let folder: SlurmFolder | undefined;
  function release(): void {
    folder?.release();
    if (options.dir === undefined) rmSync(dir, { recursive: true, force: true });
  }
  try {
    folder = new SlurmFolder(dir, layout.hosts);
    const { daemons, env } = await startDaemons(folder, layout, options);
    let stopped: Promise<void> | undefined;
    return {
      dir,
      binDir: folder.path("bin"),
      conf: folder.path("slurm.conf"),
      env,
      failure: daemons.failure,
      stopController: () => daemons.stopController(),
      startController: () => daemons.startController(),
      stopHost: (name) => daemons.stopHost(name),
      startHost: (name) => daemons.startHost(name),
      stop: () => (stopped ??= daemons.stopAll().finally(release)),
    };
  } catch (error) {
    release();
    throw error;
  }
}

async function startDaemons(
  folder: SlurmFolder,
  { hosts, partitions }: Layout,
  { binDir, settings = [], controller, onProgress: progress = () => {}, signal }: SlurmOptions,
): Promise<{ daemons: Daemons; env: Record<string, string> }> {
  const here = await onLoopback(signal);
  const programs = await findSlurm(binDir, { env: process.env, progress, signal });
  progress("Starting Slurm", "step");
  const { paths, libraryPath } = programs;
  const env = { SLURM_CONF: folder.path("slurm.conf"), ...(libraryPath && { LD_LIBRARY_PATH: libraryPath }) };
  writeClients(folder, programs, env, here);
  const version = await runProgram(paths.slurmd, ["-V"], { env, timeoutMs: 30_000, signal });
  const release = Number(/\d+\.\d+/.exec(version)?.[0]);
  for (let attempt = 1; ; attempt++) {
    const ports: number[] = [];
    const endpoint = async (place = here): Promise<Endpoint> => {
      const port = await freePort(ports);
      ports.push(port);
      return { ...place, port };
    };
    const plan: Plan = { controller: await endpoint(controller), hosts: [], partitions, settings, release };
    for (const host of hosts) plan.hosts.push({ ...host, ...(await endpoint(host.place)) });
    writeConfigFiles(folder, programs, plan);
    const daemons = new Daemons({ folder, paths, env, plan, family: await startFamily() });
    try {
      await daemons.startAll(signal);
      return { daemons, env };
    } catch (error) {
      if (!(error instanceof PortTakenError) || attempt === portAttempts) throw error;
    }
  }
}
