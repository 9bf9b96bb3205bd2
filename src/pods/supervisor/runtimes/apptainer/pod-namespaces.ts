import { constants } from "node:os";
import { onAbort } from "../../../../async/abort.ts";
import { errorCode, messageOf } from "../../../../data/errors.ts";
import { obtain } from "../../../../data/obtain.ts";
import { identify, isAlive, signalProcess, type ProcessIdentity } from "../../../../host/process-identity.ts";
import type { SubordinateIds } from "../../../../host/subordinate-ids.ts";
import { Held } from "../../launcher/held.ts";
import { firstChild, Launcher } from "../../launcher/launcher.ts";
import {
  CLONE_NEWIPC,
  CLONE_NEWNET,
  CLONE_NEWPID,
  CLONE_NEWUSER,
  CLONE_VFORK,
  O_CLOEXEC,
  PR_SET_NAME,
} from "../../launcher/linux.ts";
import { becomeRoot, type Ids } from "../../launcher/user-namespace.ts";
import { explainForbidden, NetworkNamespace } from "../../network/namespace.ts";
import type { PodState } from "../../pod-state.ts";

/** How another process of the account reaches the namespaces of a pod with one identity, while their maker lives. */
export interface LentNamespaces {
  /** The first of the pod's processes. */
  pid: number;
  users: [ids: string, path: string][];
}

/** A process namespace that containers can join. */
export class ProcessNamespace {
  readonly held: Held;
  readonly #users = new Map<string, Held>();

  constructor(pid: number, users: LentNamespaces["users"] = []) {
    this.held = new Held(`/proc/${pid}/ns/pid`);
    for (const [ids, path] of users) this.#users.set(ids, new Held(path));
  }

  get users(): LentNamespaces["users"] {
    return Array.from(this.#users, ([ids, { path }]) => [ids, path]);
  }

  /** Only within one user namespace may a process look into another, so all that have these ids get the first one's. */
  userFor(ids: Ids | "several", own: Held): Held {
    const first = obtain(this.#users, ids === "several" ? ids : `${ids.uid}:${ids.gid}`, () => new Held(own.path));
    return new Held(first.path);
  }

  close(): void {
    for (const held of [this.held, ...this.#users.values()]) held.close();
  }
}

const SIG_IGN = 1;
const ipcSysctl = "kernel/shm_rmid_forced";

/** The namespaces that a pod's containers share. Their user namespace has power over all that is made for them. */
export class PodNamespaces {
  /** Those that it has beside root. */
  readonly ids: SubordinateIds | undefined;
  /** Undefined for a pod on the host's network. */
  readonly network: NetworkNamespace | undefined;
  readonly #shared: Held[];
  #pause: Promise<{ identity: ProcessIdentity | undefined; processes: ProcessNamespace } | undefined> =
    Promise.resolve(undefined);

  private constructor(pid: number, ids: SubordinateIds | undefined, network: NetworkNamespace | undefined) {
    this.ids = ids;
    this.network = network;
    this.#shared = ["user", "ipc", ...(network ? ["net"] : [])].map((name) => new Held(`/proc/${pid}/ns/${name}`));
  }

  /** `check` gets a launcher that is in them, and may throw. */
  static async create(
    folder: string,
    pod: PodState,
    ids?: SubordinateIds,
    check?: (launcher: Launcher) => Promise<void>,
  ): Promise<PodNamespaces> {
    const launcher = await Launcher.start(folder);
    try {
      await becomeRoot(launcher, CLONE_NEWIPC, ids);
      await check?.(launcher);
      if (pod.spec.network) await launcher.call("unshare", CLONE_NEWNET).catch(explainForbidden);
      // A pod that was admitted by another release may have any other, and most are the whole host's.
      const value = pod.spec.sysctls?.[ipcSysctl];
      if (value !== undefined) {
        await launcher.writeFile(`/proc/sys/${ipcSysctl}`, value).catch((error: unknown) => {
          const message = `The sysctl ${ipcSysctl} cannot be set to "${value}": ${messageOf(error)}`;
          // Older kernels leave it to the host's root.
          if (!["EACCES", "EPERM", "EROFS"].includes(errorCode(error) ?? ""))
            throw new Error(message, { cause: error });
          pod.event({ type: "Warning", reason: "FieldIgnored", message });
        });
      }
      const made = new PodNamespaces(launcher.pid, ids, pod.spec.network && NetworkNamespace.of(launcher.pid, folder));
      onAbort(pod.left, () => void made.#close());
      return made;
    } finally {
      launcher.close();
    }
  }

  static borrow({ pid, users }: LentNamespaces): PodNamespaces {
    const borrowed = new PodNamespaces(pid, undefined, undefined);
    borrowed.#pause = Promise.resolve({ identity: identify(pid), processes: new ProcessNamespace(pid, users) });
    return borrowed;
  }

  /** For a pod that shares its processes, once a container of it has started. */
  async lend(): Promise<LentNamespaces> {
    const pause = await this.#pause;
    if (!pause?.identity) throw new Error("the pod's first process has ended");
    return { pid: pause.identity.pid, users: pause.processes.users };
  }

  /** Moves a launcher of the host into them. */
  async admit(launcher: Launcher): Promise<void> {
    const fds = [];
    for (const held of this.#shared) fds.push(await held.openIn(launcher, O_CLOEXEC));
    for (const fd of fds) await launcher.call("setns", fd, 0);
  }

  /** Moves a launcher that is in them into a further user namespace with all their ids. */
  async unshareUsers(launcher: Launcher, folder: string, { uids, gids }: SubordinateIds): Promise<void> {
    // Only from a namespace's parent may more than one id be written.
    const parent = await Launcher.start(folder);
    try {
      await Promise.all([this.admit(parent), launcher.call("unshare", CLONE_NEWUSER)]);
      await parent.writeFile(`/proc/${launcher.pid}/uid_map`, `0 0 1\n1 1 ${uids.count}`);
      await parent.writeFile(`/proc/${launcher.pid}/gid_map`, `0 0 1\n1 1 ${gids.count}`);
    } finally {
      parent.close();
    }
  }

  /** For `shareProcessNamespace`. It ends with its first process, and is then made anew. */
  async processes(folder: string): Promise<ProcessNamespace> {
    const next = this.#pause.then(async (pause) => {
      if (pause?.identity && isAlive(pause.identity)) return pause;
      pause?.processes.close();
      const pid = await this.#startPause(folder);
      return { identity: identify(pid), processes: new ProcessNamespace(pid) };
    });
    this.#pause = next.catch(() => undefined);
    return (await next).processes;
  }

  async #close(): Promise<void> {
    for (const held of [...this.#shared, this.network]) held?.close();
    const pause = await this.#pause;
    pause?.processes.close();
    if (pause?.identity && isAlive(pause.identity)) signalProcess(pause.identity.pid, "SIGKILL");
  }

  /** A launcher that is never asked anything again. It reaps orphans, and ends with the supervisor. */
  async #startPause(folder: string): Promise<number> {
    const launcher = await Launcher.start(folder);
    try {
      await this.admit(launcher);
      await launcher.call("prctl", PR_SET_NAME, "pause");
      await launcher.call("rt_sigaction", constants.signals.SIGCHLD, [SIG_IGN, 0, 0], 0, 8);
      // The parent stands still, and the child answers.
      await launcher.call("clone", CLONE_VFORK | CLONE_NEWPID | constants.signals.SIGCHLD);
      return firstChild(launcher.pid);
    } catch (error) {
      launcher.close();
      throw error;
    } finally {
      signalProcess(launcher.pid, "SIGKILL");
    }
  }
}
