import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { sleep } from "../../async/time.ts";
import { ignoringErrors } from "../../data/errors.ts";
import { identify, isAlive, processIds, signalProcess, type ProcessIdentity } from "../../host/process-identity.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Records } from "../hub/records.ts";
import { hubFolders } from "../protocol/hub.ts";
import { isOurs } from "../protocol/memory-folder.ts";
import { networkFolder } from "./network/stored.ts";

const killAfterMs = 10_000;

/** They are told by the bundle that they run, since one that was only just started holds no lock yet. */
function runningUnder(stateDir: string, program: "supervisor" | "hub"): ProcessIdentity[] {
  const providers = join(resolve(stateDir), "providers", "/");
  const isBundle = (argument: string): boolean =>
    argument.startsWith(providers) && new RegExp(`/${program}-\\w+\\.cjs$`).test(argument);
  return processIds().flatMap((pid) => {
    try {
      const argv = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
      const bundle = argv.findIndex(isBundle);
      return bundle > 0 && argv.slice(bundle + 1).some((argument) => argument.startsWith(providers))
        ? (identify(pid) ?? [])
        : [];
    } catch {
      return [];
    }
  });
}

async function stop(supervisor: ProcessIdentity): Promise<void> {
  signalProcess(supervisor.pid, "SIGTERM");
  const killAt = performance.now() + killAfterMs;
  while (isAlive(supervisor)) {
    if (performance.now() > killAt) signalProcess(supervisor.pid, "SIGKILL");
    await sleep(20);
  }
}

/** Ends every pod's processes under a state folder, as a shutdown of the host would. The next farlet restarts by policy. */
export async function stopSupervisors(stateDir: string): Promise<void> {
  await Promise.all(runningUnder(stateDir, "supervisor").map(stop));
  await stopHubs(stateDir);
}

/** Ends every hub under a state folder, and the helpers that a killed one has left. */
export async function stopHubs(stateDir: string): Promise<void> {
  await Promise.all(runningUnder(stateDir, "hub").map(stop));
  const providers = join(resolve(stateDir), "providers");
  for (const entry of ignoringErrors(() => readdirSync(providers)) ?? []) {
    const { inMemory, onDisk } = hubFolders(networkFolder(join(providers, entry)));
    for (const folder of [inMemory, onDisk].filter(isOurs)) {
      await new Records(folder).endAll();
      await removeTree(folder);
    }
  }
}
