import { closeSync, openSync } from "node:fs";
import { constants } from "node:os";
import { isDeepStrictEqual } from "node:util";
import { identify, signalProcess } from "../../../../host/process-identity.ts";
import { givenFd, Launcher, launcherPath } from "../../launcher/launcher.ts";
import {
  AT_FDCWD,
  CLONE_NEWNS,
  CLONE_NEWUSER,
  MS_NODEV,
  MS_NOEXEC,
  MS_NOSUID,
  O_CLOEXEC,
  PR_SET_PDEATHSIG,
} from "../../launcher/linux.ts";
import { protectKernelFiles, unshareUser, type Ids } from "./confinement.ts";

const entrances = { user: "ns/user", mount: "ns/mnt", pid: "ns/pid", uts: "ns/uts", ipc: "ns/ipc", root: "root" };

/** nsenter stops when its child does. A child that then ends is never reaped, which keeps its container from ending. */
function keepReaping({ pid, outerPid, exited }: Launcher): void {
  const timer = setInterval(() => identify(pid) ?? signalProcess(outerPid, "SIGCONT"), 500);
  void exited.then(() => clearInterval(timer));
}

/**
 * A container's namespaces, held from before its command ran, so that nothing it does can lead an exec elsewhere.
 * Its processes are in a further user namespace, which has no power over the mounts that were made for it.
 */
export class Namespaces {
  readonly #fds = new Map<string, number>();
  #closed = false;
  #ids: Ids | undefined;

  /** Takes hold of the launcher's namespaces, and moves it into the further one as `ids`. */
  async seal(launcher: Launcher, ids: Ids): Promise<void> {
    for (const [name, path] of Object.entries(entrances))
      this.#fds.set(name, openSync(`/proc/${launcher.pid}/${path}`, "r"));
    await unshareUser(launcher, ids, { uid: 0, gid: 0 });
    this.#fds.set("inner", openSync(`/proc/${launcher.pid}/ns/user`, "r"));
    this.#ids = ids;
  }

  /** Moves a launcher of the host into the user namespace that owns these, so that what it makes may later share them. */
  async admit(launcher: Launcher): Promise<void> {
    await launcher.call("setns", await launcher.call("openat", AT_FDCWD, this.#path("user"), O_CLOEXEC), CLONE_NEWUSER);
  }

  /** From now on, what enters this container is among the processes of `target`, which must have admitted it. */
  async shareProcessesOf(target: Namespaces, nsenter: string, folder: string): Promise<void> {
    // Only within one user namespace may a process look into another.
    const shared = isDeepStrictEqual(this.#ids, target.#ids) ? ["user", "pid", "inner"] : ["user", "pid"];
    for (const name of shared) {
      const fd = openSync(target.#path(name), "r");
      closeSync(this.#fds.get(name) as number);
      this.#fds.set(name, fd);
    }
    // The /proc that is there does not show the next launcher, which therefore starts outside.
    const launcher = await Launcher.start(folder, this.#fds.get("mount"));
    try {
      await launcher.passThrough([nsenter, ...this.#options("user", "pid"), launcherPath], []);
      await launcher.call("setns", givenFd, CLONE_NEWNS);
      await launcher.call("mount", "proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
      await protectKernelFiles(launcher);
    } finally {
      launcher.close();
    }
  }

  /** The container's root directory, as the supervisor reaches it. */
  get root(): string {
    return this.#path("root");
  }

  /** Starts a launcher in the container. */
  async enter(nsenter: string, folder: string): Promise<Launcher> {
    const options = [...this.#options(...Object.keys(entrances)), `--wd=${this.root}`];
    const launcher = await Launcher.start(folder, this.#fds.get("inner"));
    try {
      await launcher.call("prctl", PR_SET_PDEATHSIG, constants.signals.SIGKILL);
      await launcher.passThrough([nsenter, ...options, launcherPath], []);
      keepReaping(launcher);
      await launcher.call("setns", givenFd, CLONE_NEWUSER);
      return launcher;
    } catch (error) {
      launcher.close();
      throw error;
    }
  }

  close(): void {
    for (const fd of this.#closed ? [] : this.#fds.values()) closeSync(fd);
    this.#closed = true;
  }

  #options(...names: string[]): string[] {
    return [...names.map((name) => `--${name}=${this.#path(name)}`), "--preserve-credentials"];
  }

  #path(name: string): string {
    if (this.#closed) throw new Error("the container has ended");
    return `/proc/${process.pid}/fd/${this.#fds.get(name)}`;
  }
}
