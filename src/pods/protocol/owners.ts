/** Says that a pod's folder, or a claim's, holds files of these subordinate ids. */
export interface OwnersFile {
  version: 1;
  ids: string;
}

/** Beside the volume, where no container reaches it. */
export function ownersFileOf(volume: string): string {
  return `${volume}.owners`;
}
