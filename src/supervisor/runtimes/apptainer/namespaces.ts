import { closeSync, openSync } from "node:fs";
import { givenFd, Launcher, launcherPath } from "../../launcher/launcher.ts";
import { CLONE_NEWUSER } from "../../launcher/linux.ts";
import { unshareUser, type Ids } from "./confinement.ts";

const entrances = { user: "ns/user", mount: "ns/mnt", pid: "ns/pid", uts: "ns/uts", ipc: "ns/ipc", root: "root" };

/**
 * A container's namespaces, held from before its command ran, so that nothing it does can lead an exec elsewhere.
 * Its processes are in a further user namespace, which has no power over the mounts that were made for it.
 */
export class Namespaces {
  readonly #fds = new Map<string, number>();
  #closed = false;

  /** Takes hold of the launcher's namespaces, and moves it into the further one as `ids`. */
  async seal(launcher: Launcher, ids: Ids): Promise<void> {
    for (const [name, path] of Object.entries(entrances))
      this.#fds.set(name, openSync(`/proc/${launcher.pid}/${path}`, "r"));
    await unshareUser(launcher, ids, { uid: 0, gid: 0 });
    this.#fds.set("inner", openSync(`/proc/${launcher.pid}/ns/user`, "r"));
  }

  /** The container's root directory, as the supervisor reaches it. */
  get root(): string {
    return this.#path("root");
  }

  /** Starts a launcher in the container. */
  async enter(nsenter: string, folder: string): Promise<Launcher> {
    const options = Object.keys(entrances).map((name) => `--${name}=${this.#path(name)}`);
    const launcher = await Launcher.start(folder, this.#fds.get("inner"));
    try {
      await launcher.passThrough(
        [nsenter, ...options, `--wd=${this.root}`, "--preserve-credentials", launcherPath],
        [],
      );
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

  #path(name: string): string {
    if (this.#closed) throw new Error("the container has ended");
    return `/proc/${process.pid}/fd/${this.#fds.get(name)}`;
  }
}
