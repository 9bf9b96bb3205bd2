/**
 * Some sites have Slurm signal every descendant of the batch script, and Slurm sends SIGTERM twice when it preempts.
 * There, each container hangs from a fuse: a process that the first SIGTERM ends, or we when the container is to stop.
 * Until then Slurm measures, suspends and kills the container with its job. From then on it is no descendant.
 */

import type { ChildProcess } from "node:child_process";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { Guard } from "../../../host/guard.ts";
import { Launcher, launcherPath, firstChild, type Carrier } from "../launcher/launcher.ts";

/** The shell is the fuse. Its subshell outlives it, and tells the exit code. */
const carrier: Carrier = {
  argv: ["/bin/sh", "-c", `(trap : TERM; ${launcherPath} 6>&-; echo $? >&6); :`, "farlet-fuse"],
  launcherOf: (pid) => firstChild(firstChild(pid)),
  exitOf: async (shell) => Number.parseInt((await text(shell.stdio.at(6) as Readable).catch(() => "")) || "137"),
};

export interface ShieldedLauncher {
  launcher: Launcher;
  /** Ends the fuse, and tells whether Slurm's SIGTERM had done so before. */
  shield?: () => Promise<boolean>;
}

function endOf(fuse: ChildProcess): Promise<NodeJS.Signals | null> {
  return new Promise((resolve) => fuse.once("exit", (_code, signal) => resolve(signal)));
}

export class SignalShields {
  /** Slurm's SIGKILL misses what hung from a fuse, and misses this guard too. */
  readonly #guard = new Guard({ orphaned: true });

  async start(folder: string, fd?: number): Promise<ShieldedLauncher> {
    const launcher = await Launcher.start(folder, fd, carrier);
    const ended = endOf(launcher.spawned);
    this.#guard.cover({ pid: launcher.outerPid, exited: launcher.exited });
    const shield = async (): Promise<boolean> => {
      launcher.spawned.kill("SIGKILL");
      return (launcher.spawned.signalCode ?? (await ended)) === "SIGTERM";
    };
    return { launcher, shield };
  }
}
