import { existsSync } from "node:fs";
import { StateFolder } from "../kubelet/state/state-folder.ts";
import { stopSupervisors } from "../pods/client/shutdown.ts";

/** Ends every pod under a state folder, unless the folder is another process's or another cluster's. */
export async function endPods(stateDir: string, cluster?: { id: string; server: string }): Promise<void> {
  if (!existsSync(stateDir)) return;
  let folder: StateFolder | undefined;
  try {
    folder = await StateFolder.open(stateDir, () => {});
    if (cluster) folder.bind(cluster.id, cluster.server);
  } catch {
    // Starting the nodes is refused for the same reason, and tells it.
    folder?.release();
    return;
  }
  try {
    await stopSupervisors(stateDir);
  } finally {
    folder.release();
  }
}
