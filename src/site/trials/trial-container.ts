import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { Launcher } from "../../pods/supervisor/launcher/launcher.ts";
import { CLONE_NEWIPC, CLONE_NEWNS } from "../../pods/supervisor/launcher/linux.ts";
import { becomeRoot } from "../../pods/supervisor/launcher/user-namespace.ts";
import { enterContainer } from "../../pods/supervisor/runtimes/apptainer/enter.ts";
import { prepareStage } from "../../pods/supervisor/runtimes/apptainer/stage.ts";

/**
 * Starts a container of an empty image as a pod's is started, in the empty folder `scratch`, and throws Apptainer's
 * words if that fails. Gives the reason if its root had to be a copy of the image.
 */
export async function tryContainer(
  apptainer: string,
  scratch: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const [image, folder] = [join(scratch, "image"), join(scratch, "container")];
  for (const path of [image, folder]) mkdirSync(path);
  const launcher = await Launcher.start(folder);
  let copied: string | undefined;
  try {
    await becomeRoot(launcher, CLONE_NEWNS | CLONE_NEWIPC);
    await prepareStage(launcher, folder, {
      image: { rootfs: image },
      sources: [],
      signal,
      copying: (reason) => (copied = reason),
    });
    await enterContainer(launcher, apptainer, folder);
    return copied;
  } catch (error) {
    throw new Error(`no container starts: ${messageOf(error)}`, { cause: error });
  } finally {
    launcher.close();
    await launcher.exited;
  }
}
