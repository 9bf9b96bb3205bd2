import { constants, release } from "node:os";
import type { SeccompProfile } from "../../../../protocol/seccomp-profile.ts";
import { Launcher, SystemCallError } from "../../../launcher/launcher.ts";
import { PR_SET_PDEATHSIG } from "../../../launcher/linux.ts";
import { loadFilter } from "../../../launcher/seccomp-filter.ts";

const [NEW_LISTENER, WAIT_KILLABLE_RECV] = [8, 32];
const [NOTIF_RECV, NOTIF_SEND] = [0xc0502100, 0xc0182101];
const POLLIN = 1;
const notificationBytes = 80;
const SIG_BLOCK = 0;
/** Before Linux 5.8 a listener would never learn that it may end. */
const tellsOfLastUser = release().localeCompare("5.8", "en", { numeric: true }) >= 0;

/** It then ends with the supervisor, and not of a signal that a scheduler sends to all the processes of a job. */
export async function tieToSupervisor(launcher: Launcher): Promise<void> {
  await launcher.call("prctl", PR_SET_PDEATHSIG, constants.signals.SIGKILL);
  await launcher.call("rt_sigprocmask", SIG_BLOCK, [-1], 0, 8);
}

/** A system call that waits for our answer. */
export interface Notification {
  id: Buffer;
  thread: number;
  number: number;
  /** The lower 32 bits of its first three. */
  args: number[];
}

/** Answers, through a launcher of its own, the calls that a seccomp filter hands over. */
export class Listener {
  readonly #launcher: Launcher;
  readonly #fd: number;

  private constructor(launcher: Launcher, fd: number) {
    this.#launcher = launcher;
    this.#fd = fd;
  }

  /** Gives `target` the filter. Where the kernel cannot hand calls over, it does nothing and gives undefined. */
  static async install(target: Launcher, folder: string, profile: SeccompProfile): Promise<Listener | undefined> {
    if (!tellsOfLastUser) return undefined;
    const launcher = await Launcher.start(folder);
    let installed = false;
    try {
      await tieToSupervisor(launcher);
      const handle = await launcher.call("pidfd_open", target.pid);
      // A filter cannot be taken back, so this is tried first.
      await launcher.call("close", await launcher.call("pidfd_getfd", handle, 0));
      // From Linux 5.19 on, no signal interrupts a call that we have begun to answer.
      const fd = await loadFilter(target, profile, false, NEW_LISTENER | WAIT_KILLABLE_RECV).catch(() =>
        loadFilter(target, profile, false, NEW_LISTENER),
      );
      installed = true;
      return new Listener(launcher, await launcher.call("pidfd_getfd", handle, fd));
    } catch (error) {
      launcher.close();
      if (installed || !(error instanceof SystemCallError)) throw error;
      return undefined;
    }
  }

  /** Ends once no process has the filter any more. */
  async *notifications(): AsyncGenerator<Notification> {
    const launcher = this.#launcher;
    try {
      for (;;) {
        const { data } = await launcher.waitFor("ppoll", new Uint8Array(Int32Array.of(this.#fd, POLLIN).buffer), 1);
        if (!(data.readUInt16LE(6) & POLLIN)) return;
        // Its caller may have been interrupted meanwhile.
        const call = await launcher
          .callFilling(notificationBytes, "ioctl", this.#fd, NOTIF_RECV, new Uint8Array(notificationBytes))
          .catch(() => undefined);
        if (!call) continue;
        const args = [32, 40, 48].map((offset) => call.readUInt32LE(offset));
        yield { id: call.subarray(0, 8), thread: call.readUInt32LE(8), number: call.readInt32LE(16), args };
      }
    } finally {
      launcher.close();
    }
  }

  end(): void {
    this.#launcher.spawned.kill("SIGKILL");
  }

  async answer({ id }: Notification, errno = 0): Promise<void> {
    const response = Buffer.concat([id], 24);
    response.writeInt32LE(-errno, 16);
    await this.#launcher.attempt("ioctl", this.#fd, NOTIF_SEND, response);
  }
}
