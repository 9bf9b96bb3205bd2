import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import type { Duplex } from "node:stream";
import { dialIn } from "../../host/dial.ts";
import { lockHolder } from "../../host/lock.ts";
import { isAlive, signalProcess } from "../../host/process-identity.ts";
import { channelSocket, supervisorLock, type PodFolder } from "../../pods/protocol/pod-folder.ts";
import { nodeFlags } from "../spawn.ts";

/** How supervisors are started and reached. */
export interface SupervisorLink {
  /** Connects to the pod's supervisor, and starts one if none is alive. Two that are started at once settle it by a lock. */
  open(folder: PodFolder): Promise<Duplex>;

  /** Whether one is alive. Where none is, no container runs either. */
  isSupervised(this: void, folder: PodFolder): boolean;
  /** Ends one that does not answer. */
  kill(folder: PodFolder): void;
}

function isSupervised(folder: PodFolder): boolean {
  return lockHolder(folder.path, supervisorLock) !== undefined;
}

async function launch(bundle: string, folder: PodFolder): Promise<Duplex> {
  const errors = openSync(folder.errors, "w", 0o600);
  try {
    const child = spawn(process.execPath, [...nodeFlags, bundle, folder.path, "3"], {
      detached: true,
      cwd: folder.path,
      env: {},
      stdio: ["ignore", "ignore", errors, "pipe"],
    });
    await once(child, "spawn");
    child.unref();
    return child.stdio[3] as Duplex;
  } finally {
    closeSync(errors);
  }
}

/** Supervisors as processes of this host, each behind a Unix socket in its pod's private folder. */
export function localLink(bundle: () => Promise<string>): SupervisorLink {
  return {
    open: async (folder) =>
      isSupervised(folder) ? dialIn(folder.path, channelSocket) : launch(await bundle(), folder),
    isSupervised,

    kill(folder): void {
      const holder = lockHolder(folder.path, supervisorLock);
      if (holder && isAlive(holder)) signalProcess(holder.pid, "SIGKILL");
    },
  };
}
