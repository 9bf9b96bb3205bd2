import { chmodSync, statSync } from "node:fs";

/** A project's folder passes its group on to all below it. A container has no id for that, so no overlay could work there. */
export function useOwnGroup(folder: string): void {
  const { gid, mode } = statSync(folder);
  if (gid === process.getegid?.() || (mode & 0o2000) === 0) return;
  chmodSync(folder, mode & 0o777);
}
