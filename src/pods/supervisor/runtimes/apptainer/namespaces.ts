import { randomInt } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { constants } from "node:os";
import { sleep } from "../../../../async/time.ts";
import { ignoringErrors } from "../../../../data/errors.ts";
import { processIds, signalProcess } from "../../../../host/process-identity.ts";
import type { SubordinateIds } from "../../../../host/subordinate-ids.ts";
import { Held } from "../../launcher/held.ts";
import { Launcher, launcherPath } from "../../launcher/launcher.ts";
import { O_CLOEXEC, PR_SET_PDEATHSIG } from "../../launcher/linux.ts";
import { unshareUser, type Ids } from "../../launcher/user-namespace.ts";
import { protectProc } from "./kernel-files.ts";
import { inert } from "./mounts.ts";
import { ProcessNamespace, type PodNamespaces } from "./pod-namespaces.ts";

/** Only a child can be in another process namespace. The shell outlasts a scheduler's SIGTERM, to tell how that child ended. */
const forkLauncher = ["/bin/sh", "-c", `trap : TERM; ${launcherPath}; exit`, "farlet-exec"];

const RLIMIT_LOCKS = 10;

function processesIn(mounts: Held, mark: number): number[] {
  const { ino } = statSync(mounts.path);
  const isMember = (pid: number): boolean =>
    statSync(`/proc/${pid}/ns/mnt`).ino === ino || readFileSync(`/proc/${pid}/limits`, "latin1").includes(` ${mark} `);
  return processIds().filter((pid) => ignoringErrors(() => isMember(pid)));
}

interface Sealed extends Record<"mount" | "uts" | "root" | "pid" | "user", Held> {
  ids: Ids | "several";
  /** Undefined once it has moved to another's. */
  own: ProcessNamespace | undefined;
}

/**
 * A container's namespaces, held from before its command ran, so that nothing it does can lead an exec elsewhere.
 * Its processes are in a further user namespace, which has no power over the mounts that were made for it.
 */
export class Namespaces {
  readonly #pod: PodNamespaces;
  readonly #folder: string;
  /** Marks a process that may leave the container's mounts. It is the value of a limit that Linux passes on and ignores. */
  readonly #mark = randomInt(2 ** 46, 2 ** 47);
  #sealed: Sealed | undefined;

  constructor(pod: PodNamespaces, folder: string) {
    this.#pod = pod;
    this.#folder = folder;
  }

  /** Takes hold of the launcher's namespaces, and moves it into the further one with one identity or all of the pod's. */
  async seal(launcher: Launcher, users: Ids | SubordinateIds): Promise<void> {
    const ids = "uids" in users ? "several" : users;
    if ("uids" in users) await this.#pod.unshareUsers(launcher, this.#folder, users);
    else await unshareUser(launcher, users, { uid: 0, gid: 0 });
    const hold = (path: string): Held => new Held(`/proc/${launcher.pid}/${path}`);
    const [user, own] = [hold("ns/user"), new ProcessNamespace(launcher.pid)];
    own.userFor(ids, user).close();
    this.#sealed = {
      mount: hold("ns/mnt"),
      uts: hold("ns/uts"),
      root: hold("root"),
      pid: hold("ns/pid"),
      user,
      ids,
      own,
    };
  }

  /** Those that a debugging container may join. */
  get processes(): ProcessNamespace | undefined {
    return this.#held.own;
  }

  /** The container's root directory, as the supervisor reaches it. */
  get root(): string {
    return this.#held.root.path;
  }

  /** From now on, what enters this container is among those processes. */
  async moveTo(processes: ProcessNamespace): Promise<void> {
    const { pid, user, own, ids } = this.#held;
    this.#sealed = {
      ...this.#held,
      pid: new Held(processes.held.path),
      user: processes.userFor(ids, user),
      own: undefined,
    };
    for (const left of [pid, user, own]) left?.close();
    const launcher = await Launcher.start(this.#folder);
    try {
      await this.#approach(launcher);
      await launcher.call("mount", "proc", "/proc", "proc", inert);
      await protectProc(launcher);
    } finally {
      launcher.close();
    }
  }

  /** Takes a launcher of the host into the container. */
  async enter(launcher: Launcher): Promise<Launcher> {
    try {
      await launcher.call("setns", await this.#approach(launcher), 0);
      if (!this.#held.own) await launcher.attempt("prlimit64", 0, RLIMIT_LOCKS, [this.#mark, this.#mark]);
      return launcher;
    } catch (error) {
      launcher.close();
      throw error;
    }
  }

  get members(): number[] {
    return processesIn(this.#held.mount, this.#mark);
  }

  /** A process namespace of its own ends with the command. In another's, what is left is known by its mounts or its mark. */
  async endProcesses(): Promise<void> {
    if (!this.#sealed || this.#sealed.own) return;
    // Held anew, because its number is given out again once the container has gone.
    const mount = new Held(this.#sealed.mount.path);
    for (let left: number[]; (left = processesIn(mount, this.#mark)).length > 0; await sleep(10))
      for (const pid of left) signalProcess(pid, "SIGKILL");
    mount.close();
  }

  close(): void {
    const { mount, uts, root, pid, user, own } = this.#sealed ?? {};
    for (const held of [mount, uts, root, pid, user, own]) held?.close();
    this.#sealed = undefined;
  }

  get #held(): Sealed {
    if (!this.#sealed) throw new Error("the container has ended");
    return this.#sealed;
  }

  /** Enters all but the further user namespace, and gives the launcher's descriptor of that. */
  async #approach(launcher: Launcher): Promise<number> {
    const held = this.#held;
    const pid = await held.pid.openIn(launcher, O_CLOEXEC);
    const [mount, uts] = [await held.mount.openIn(launcher), await held.uts.openIn(launcher)];
    const [root, user] = [await held.root.openIn(launcher), await held.user.openIn(launcher)];
    await this.#pod.admit(launcher);
    await launcher.call("setns", pid, 0);
    await launcher.call("prctl", PR_SET_PDEATHSIG, constants.signals.SIGKILL);
    await launcher.passThrough(forkLauncher, []);
    for (const fd of [mount, uts]) await launcher.call("setns", fd, 0);
    await launcher.call("fchdir", root);
    await launcher.call("chroot", ".");
    return user;
  }
}
