import { readFileSync } from "node:fs";
import { sleep } from "../../../async/time.ts";
import { ignoringErrors } from "../../../data/errors.ts";
import { processIds, signalProcess } from "../../../host/process-identity.ts";

/** Every process of a container inherits this variable, so it is found after leaving its process group too. */
export const markerVariable = "FARLET_CONTAINER_ID";

/** Those whose container's id begins so. */
export function markedProcesses(start: string): number[] {
  const marker = `${markerVariable}=${start}`;
  // The file cannot be read for a process that has ended, or is another user's.
  return processIds().filter((pid) => ignoringErrors(() => readFileSync(`/proc/${pid}/environ`))?.includes(marker));
}

/** Resolves when none is left. One that leads a group takes the group along, for children that cleared their environment. */
export async function killMarked(id: string): Promise<void> {
  for (
    let waitMs = 1, pids: number[];
    (pids = markedProcesses(`${id}\0`)).length > 0;
    waitMs = Math.min(waitMs * 2, 1000)
  ) {
    for (const pid of pids) for (const target of [-pid, pid]) signalProcess(target, "SIGKILL");
    await sleep(waitMs);
  }
}
