/** How a hub learns, with no farlet to tell it, that its last pod has ended. */

import { readFile, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { errorCode, ignoringErrors } from "../../data/errors.ts";
import { parseJson } from "../../data/parse-json.ts";
import { lockHolder } from "../../host/lock.ts";
import { podFolder, supervisorLock, type SupervisorStatus } from "../protocol/pod-folder.ts";

/**
 * Only proof counts: a job may wait in the queue, and a mount may come back. A pod that `needsSupervisor` is on this
 * host, where only farlet would start another.
 */
export async function hasEnded(folder: string, { needsSupervisor }: { needsSupervisor: boolean }): Promise<boolean> {
  const status = parseJson(await readFile(podFolder(folder).status, "utf8").catch(() => ""));
  if ((status as SupervisorStatus | undefined)?.finished) return true;
  if ((await stat(folder).catch(errorCode)) === "ENOENT") return stat(dirname(folder)).then(Boolean, () => false);
  return needsSupervisor && ignoringErrors(() => lockHolder(folder, supervisorLock) === undefined) === true;
}
