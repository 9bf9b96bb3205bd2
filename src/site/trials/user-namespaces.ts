import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { Launcher } from "../../pods/supervisor/launcher/launcher.ts";
import { CLONE_NEWNS } from "../../pods/supervisor/launcher/linux.ts";
import { becomeRoot } from "../../pods/supervisor/launcher/user-namespace.ts";

const switches = [
  { name: "user.max_user_namespaces", off: "0", on: "15000" },
  { name: "kernel.unprivileged_userns_clone", off: "0", on: "1" },
  { name: "kernel.apparmor_restrict_unprivileged_userns", off: "1", on: "0" },
];

export function remedyForUserNamespaces(sysctls = "/proc/sys"): string {
  const valueOf = (name: string): string | undefined =>
    ignoringErrors(() => readFileSync(join(sysctls, name.replace(".", "/")), "utf8").trim());
  const changes = switches.flatMap(({ name, off, on }) => (valueOf(name) === off ? `${name}=${on}` : []));
  const remedy =
    changes.length > 0
      ? `an administrator can allow them with "sysctl -w ${changes.join(" ")}"`
      : "no sysctl forbids them, so look for a seccomp filter, a security module or a chroot around farlet";
  return `and a setuid Apptainer cannot stand in for them: ${remedy}`;
}

/** Throws, with what to do, unless this user may mount in a user namespace. `folder` is any private one. */
export async function requireUserNamespaces(folder: string): Promise<void> {
  const launcher = await Launcher.start(folder);
  try {
    await becomeRoot(launcher, CLONE_NEWNS);
    await launcher.call("mount", "tmpfs", folder, "tmpfs");
  } catch (error) {
    throw new Error(`this host allows no user namespaces (${messageOf(error)}), ${remedyForUserNamespaces()}`, {
      cause: error,
    });
  } finally {
    launcher.close();
  }
}
