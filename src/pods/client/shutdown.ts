import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { sleep } from "../../async/time.ts";
import { identify, isAlive, processIds, signalProcess, type ProcessIdentity } from "../../host/process-identity.ts";

const killAfterMs = 10_000;

/** Supervisors are told by the bundle that they run, since one that was only just started holds no lock yet. */
function supervisorsUnder(stateDir: string): ProcessIdentity[] {
  const providers = join(resolve(stateDir), "providers", "/");
  const isBundle = (argument: string): boolean =>
    argument.startsWith(providers) && /\/supervisor-\w+\.cjs$/.test(argument);
  return processIds().flatMap((pid) => {
    try {
      const argv = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
      const bundle = argv.findIndex(isBundle);
      return bundle > 0 && argv[bundle + 1]?.startsWith(providers) ? (identify(pid) ?? []) : [];
    } catch {
      return [];
    }
  });
}

async function stopSupervisor(supervisor: ProcessIdentity): Promise<void> {
  signalProcess(supervisor.pid, "SIGTERM");
  const killAt = performance.now() + killAfterMs;
  while (isAlive(supervisor)) {
    if (performance.now() > killAt) signalProcess(supervisor.pid, "SIGKILL");
    await sleep(20);
  }
}

/** Ends every pod's processes under a state folder, as a shutdown of the host would. The next farlet restarts by policy. */
export async function stopSupervisors(stateDir: string): Promise<void> {
  await Promise.all(supervisorsUnder(stateDir).map(stopSupervisor));
}
