import type { Launcher } from "../../launcher/launcher.ts";
import {
  AT_FDCWD,
  CLONE_NEWUSER,
  O_CLOEXEC,
  O_WRONLY,
  PR_CAPBSET_DROP,
  PR_SET_NO_NEW_PRIVS,
} from "../../launcher/linux.ts";
import { bind, makeReadOnly } from "./mounts.ts";

export interface Ids {
  uid: number;
  gid: number;
}

/** Makes a user namespace with one identity, `inside`, which stands for the launcher's present one. */
export async function unshareUser(launcher: Launcher, inside: Ids, outside: Ids, otherNamespaces = 0): Promise<void> {
  await launcher.call("unshare", CLONE_NEWUSER | otherNamespaces);
  const files = {
    setgroups: "deny",
    uid_map: `${inside.uid} ${outside.uid} 1`,
    gid_map: `${inside.gid} ${outside.gid} 1`,
  };
  for (const [name, text] of Object.entries(files)) {
    const fd = await launcher.call("openat", AT_FDCWD, `/proc/self/${name}`, O_WRONLY | O_CLOEXEC);
    await launcher.call("write", fd, text, text.length);
  }
}

/** When farlet runs as root, these would let a container change the host. The cgroups are under /sys. */
export async function protectKernelFiles(launcher: Launcher): Promise<void> {
  for (const path of ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"]) {
    const exists = await bind(launcher, path, path).then(
      () => true,
      () => false,
    );
    if (exists) await makeReadOnly(launcher, path);
  }
  await makeReadOnly(launcher, "/sys");
}

/** Leaves the launcher, and all that it starts, no capability but those with these numbers, and no way to gain one. */
export async function limitPrivileges(launcher: Launcher, capabilities: readonly number[]): Promise<void> {
  // The first number that the kernel does not know is an error.
  for (let number = 0, known = true; known; number++) {
    if (!capabilities.includes(number)) known = await launcher.attempt("prctl", PR_CAPBSET_DROP, number);
  }
  await launcher.call("prctl", PR_SET_NO_NEW_PRIVS, 1);
}
