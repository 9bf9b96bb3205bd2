import { once } from "node:events";
import { realpathSync } from "node:fs";
import { createServer } from "node:net";
import { errorCode } from "../../data/errors.ts";
import { shortHash } from "../../data/hash.ts";
import { isOutOfRoom } from "../../host/files.ts";
import { lockFolder } from "../../host/lock.ts";

const retryMs = 500;

/**
 * Takes the state folder for this process. On a full disk the lock's file cannot be written, and yet only farlet can
 * delete the pod that filled it. So until there is room, a socket's name keeps this host's other farlets out, and `lost`
 * is called if one gets the file first.
 */
export async function lockState(path: string, lost: (error: unknown) => void): Promise<{ release(): void }> {
  const inUse = (holder: string): string => `the state folder ${path} is in use by another farlet (${holder})`;
  try {
    return lockFolder(path, inUse);
  } catch (error) {
    if (!isOutOfRoom(error)) throw error;
  }
  const name = createServer((socket) => socket.destroy()).unref();
  await once(name.listen(`\0farlet-${shortHash(realpathSync(path), 32)}`), "listening").catch((error: unknown) => {
    throw errorCode(error) === "EADDRINUSE" ? new Error(inUse("on this host")) : error;
  });
  let lock: { release(): void } | undefined;
  const retry = setInterval(() => {
    try {
      lock = lockFolder(path, inUse);
      clearInterval(retry);
    } catch (error) {
      // A system error says only that the disk is still full, or away.
      if (errorCode(error) === undefined) lost(error);
    }
  }, retryMs).unref();
  return {
    release(): void {
      clearInterval(retry);
      name.close();
      lock?.release();
    },
  };
}
