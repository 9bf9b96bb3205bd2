import type { Launcher } from "../../launcher/launcher.ts";
import {
  AT_FDCWD,
  MNT_DETACH,
  O_CLOEXEC,
  O_NOCTTY,
  O_RDWR,
  TIOCGPTN,
  TIOCSCTTY,
  TIOCSPTLCK,
} from "../../launcher/linux.ts";

/**
 * Apptainer passes each signal that it gets on to its container, unless it is in the foreground of a terminal.
 * This gives the launcher a terminal that nobody uses, and which ends with it.
 */
export async function enterForeground(launcher: Launcher): Promise<void> {
  const flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  const master = await launcher.call("openat", AT_FDCWD, "/dev/ptmx", flags);
  await launcher.call("ioctl", master, TIOCSPTLCK, new Uint8Array(4));
  const { data } = await launcher.callWithOutput("ioctl", master, TIOCGPTN, new Uint8Array(4));
  const slave = await launcher.call("openat", AT_FDCWD, `/dev/pts/${data.readUInt32LE()}`, flags);
  await launcher.call("ioctl", slave, TIOCSCTTY, 0);
  await launcher.call("dup3", master, 0);
}

/** Apptainer shows its terminal to the container, in which the launcher now is. */
export async function removeConsole(launcher: Launcher): Promise<void> {
  await launcher.attempt("umount2", "/dev/console", MNT_DETACH);
  await launcher.attempt("unlinkat", AT_FDCWD, "/dev/console");
}
