import { constants } from "node:os";
import { Changes } from "../../../async/changes.ts";
import type { Guard } from "../../../host/guard.ts";
import { signalProcess } from "../../../host/process-identity.ts";
import { givenFd, Launcher, launcherPath, spareFd, spawnLauncher } from "../launcher/launcher.ts";
import { PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, SIG_DFL } from "../launcher/linux.ts";

const { SIGINT, SIGKILL, SIGQUIT, SIGTERM } = constants.signals;

/**
 * The shell is the fuse. Its subshell starts the container's launcher, and then becomes a launcher too: the reaper, which
 * outlives the fuse and takes exit codes.
 */
const script = `(trap '' TERM; ${launcherPath} ${spareFd}>&- & exec ${launcherPath} 3>&${spareFd} ${givenFd}>&-); :`;

export interface FusedLauncher {
  launcher: Launcher;
  /**
   * Ends the program that the launcher has passed through, and makes the reaper its parent. Apptainer would pass Slurm's
   * SIGTERM on to the container, and one that comes as Apptainer exits would take the place of the container's exit code.
   */
  adopt(this: void): Promise<void>;
}

/** Starts a launcher whose `spawned` is its fuse, and which `guard` covers. */
export async function hangFromFuse(folder: string, guard: Guard, fd?: number): Promise<FusedLauncher> {
  const fuse = await spawnLauncher(folder, fd, ["/bin/sh", "-c", script, "farlet-fuse"]);
  const changes = new Changes();
  const exitCodes = new Map<number, number>();
  let isReaping = true;

  async function exitOf(pid: () => number): Promise<number> {
    await changes.until(() => exitCodes.has(pid()) || !isReaping);
    return exitCodes.get(pid()) ?? 128 + SIGKILL;
  }

  /** Fails once no child is left. */
  async function reap(reaper: Launcher): Promise<never> {
    for (;;) {
      const { result, data } = await reaper.waitFor("wait4", -1, new Uint8Array(4));
      const signal = data.readUInt8(0) & 0x7f;
      exitCodes.set(result, signal ? 128 + signal : data.readUInt8(1));
      changes.notify();
    }
  }

  const join = (socket: number): Launcher => new Launcher(fuse, socket, (one) => exitOf(() => one.outerPid));
  const [launcher, reaper] = [join(3), join(spareFd)];
  // Its death must show while the other launcher keeps the fuse's pipes open.
  fuse.stdio.at(spareFd)?.once("close", () => reaper.close());
  const reaperReady = reaper.greeted().then(() => reaper.call("prctl", PR_SET_CHILD_SUBREAPER, 1));
  void reaperReady
    .then(() => reap(reaper))
    .catch(() => {
      isReaping = false;
      changes.notify();
      for (const one of [reaper, launcher]) one.close();
    });
  await Promise.all([launcher.greeted(), reaperReady]);

  function follow(leader: number): void {
    launcher.pid = launcher.outerPid = leader;
    guard.cover({ pid: leader, exited: exitOf(() => leader) });
  }

  follow(await launcher.call("setsid"));
  // It has inherited that these are ignored: a shell's background commands ignore the first two.
  for (const signal of [SIGINT, SIGQUIT, SIGTERM]) await launcher.call("rt_sigaction", signal, [SIG_DFL, 0, 0], 0, 8);

  async function adopt(): Promise<void> {
    const parent = launcher.outerPid;
    await launcher.call("prctl", PR_SET_PDEATHSIG, 0);
    await launcher.attempt("setsid");
    follow(launcher.pid);
    if (!exitCodes.has(parent)) signalProcess(parent, "SIGKILL");
    await exitOf(() => parent);
  }
  return { launcher, adopt };
}
