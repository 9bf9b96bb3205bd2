/** Finds, starts and ends the hub that belongs to the folder `owner`, on the site's host. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../async/time.ts";
import { dialIn } from "../host/dial.ts";
import { makeFolder } from "../host/files.ts";
import { lockHolder } from "../host/lock.ts";
import { hubFolders, hubLock, hubLog, hubSocket } from "../pods/protocol/hub.ts";
import { whyNotForSecrets } from "../pods/protocol/lasting-memory.ts";
import { isOurs, MemoryFolder, sharedMemory } from "../pods/protocol/memory-folder.ts";
import { endProcess } from "../pods/supervisor/network/helper.ts";

/** The folder of one that runs. */
export function findHub(owner: string): string | undefined {
  const { inMemory, onDisk } = hubFolders(owner);
  const folder = isOurs(inMemory) ? inMemory : onDisk;
  return existsSync(folder) && lockHolder(folder, hubLock) ? folder : undefined;
}

function makeHubFolder(owner: string): string {
  const { name, inMemory, onDisk } = hubFolders(owner);
  if (isOurs(inMemory)) return inMemory;
  mkdirSync(owner, { recursive: true, mode: 0o700 });
  if (whyNotForSecrets(sharedMemory) !== undefined) makeFolder(owner, onDisk, 0o700);
  return new MemoryFolder(sharedMemory, name, owner, onDisk).make();
}

/** Gives its folder once it listens or has ended. It outlives this process. `program` is Node.js's arguments. */
export async function launchHub(owner: string, program: readonly string[], signal: AbortSignal): Promise<string> {
  const folder = makeHubFolder(owner);
  const errors = openSync(join(folder, hubLog), "w", 0o600);
  const options = { detached: true, cwd: "/", env: {} };
  const child = spawn(process.execPath, [...program, folder, owner], {
    ...options,
    stdio: ["ignore", "ignore", errors],
  });
  await once(child, "spawn").finally(() => closeSync(errors));
  child.unref();
  for (; child.exitCode === null && child.signalCode === null && !signal.aborted; await sleep(10, signal)) {
    if ((await dialIn(folder, hubSocket).catch(() => undefined))?.destroy()) break;
  }
  return folder;
}

/** Its helpers go on, and the next hub adopts them. */
export async function endHub(folder: string): Promise<void> {
  const holder = lockHolder(folder, hubLock);
  if (holder) await endProcess(holder);
}
