import { readVersioned } from "../../host/files.ts";

/** Says whose files a pod's folder, or a claim's, holds. The first pod to use it decides. */
interface OwnersFile {
  version: 1;
  /** The subordinate ids, or `oneIdentity`. */
  ids: string;
}

export const oneIdentity = "none";

/** Beside the volume, where no container reaches it. */
export function ownersFileOf(volume: string): string {
  return `${volume}.owners`;
}

export function ownersText(ids: string): string {
  return JSON.stringify({ version: 1, ids } satisfies OwnersFile);
}

export function readOwners(file: string): string | undefined {
  return readVersioned<OwnersFile>(file, 1)?.ids;
}
