import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { requireSuitableApptainer } from "../../../../host/helpers/apptainer-conf.ts";
import { launcherPath, type Launcher } from "../../launcher/launcher.ts";
import { gpuFlags } from "./gpus.ts";
import { stagePath } from "./stage.ts";

/** Nothing of the pod is on this command line or in Apptainer's environment: the launcher gets it all afterwards. */
const apptainerArguments = `--writable --contain --cleanenv --pid --uts --no-init --no-eval --no-umask
  --no-mount tmp,home,cwd,hostfs,bind-paths --pwd / --bind stage:${stagePath} ./rootfs ${launcherPath}`.split(/\s+/);

/** Has a launcher whose stage is prepared in `folder` become Apptainer, and go on inside the container. */
export async function enterContainer(
  launcher: Launcher,
  apptainer: string,
  folder: string,
  { flags = gpuFlags(undefined), severalUsers = false }: { flags?: readonly string[]; severalUsers?: boolean } = {},
): Promise<void> {
  await requireSuitableApptainer(apptainer);
  const env = [
    `PATH=${dirname(apptainer)}:/usr/sbin:/usr/bin:/sbin:/bin`,
    `HOME=${folder}`,
    `APPTAINER_CONFIGDIR=${folder}`,
  ];
  // Apptainer finds its files by the path of its program. Once it has left this mount namespace, and nothing else keeps
  // that alive, the path loses the mount point that it lies under.
  const mounts = openSync(`/proc/${launcher.pid}/ns/mnt`, "r");
  try {
    // Apptainer's own user namespace would have one identity.
    const users = severalUsers ? [] : ["--userns"];
    await launcher.passThrough([apptainer, "--quiet", "exec", ...users, ...flags, ...apptainerArguments], env);
  } finally {
    closeSync(mounts);
  }
}
