import { messageOf } from "../../../data/errors.ts";
import { Launcher } from "../../supervisor/launcher/launcher.ts";
import { CLONE_NEWNS } from "../../supervisor/launcher/linux.ts";
import { becomeRoot } from "../../supervisor/runtimes/apptainer/confinement.ts";

/** Throws, with what to do, unless this user may mount in a user namespace. `folder` is any private one. */
export async function requireUserNamespaces(folder: string): Promise<void> {
  const launcher = await Launcher.start(folder);
  try {
    await becomeRoot(launcher, CLONE_NEWNS);
    await launcher.call("mount", "tmpfs", folder, "tmpfs");
  } catch (error) {
    const settings = "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns";
    throw new Error(`this host allows no user namespaces (${messageOf(error)}): see the sysctls ${settings}`, {
      cause: error,
    });
  } finally {
    launcher.close();
  }
}
