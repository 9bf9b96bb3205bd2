/** Over SSH, farlet cannot see that its last site process has ended. So the next makes sure of that before it serves. */

import { dirname } from "node:path";
import { sleep } from "../async/time.ts";
import { ignoringErrors } from "../data/errors.ts";
import { readReplaceable, refreshFolder, writeFileDurable } from "../host/files.ts";
import { identify, isAlive, type ProcessIdentity, processSpace, signalProcess } from "../host/process-identity.ts";
import { leaseMs } from "./ssh/lease.ts";

interface Claim {
  version: 1;
  /** Its `processSpace`. */
  host: string;
  process: ProcessIdentity;
  /** Its own predecessor may still run. */
  isWaiting: boolean;
}

/** On a full disk the record stays as it was, and the next process waits where it need not. */
export async function takeOver(path: string): Promise<void> {
  const host = processSpace();
  ignoringErrors(() => refreshFolder(dirname(path)));
  const last = readReplaceable<Claim>(path, 1);
  const own = { version: 1, host, process: identify(process.pid) as ProcessIdentity } as const;
  const record = (isWaiting: boolean): Promise<void> =>
    writeFileDurable(path, JSON.stringify({ ...own, isWaiting } satisfies Claim)).catch(() => {});

  for (; last?.host === host && isAlive(last.process); await sleep(20)) signalProcess(last.process.pid, "SIGKILL");
  if (last && (last.host !== host || last.isWaiting)) {
    await record(true);
    await sleep(leaseMs);
  }
  await record(false);
}
