import { chmodSync, chownSync, readdirSync } from "node:fs";
import { ignoringErrors } from "../../../data/errors.ts";
import type { FsGroup } from "../../protocol/pod-folder.ts";
import { reopen, type Found } from "./find-within.ts";
import type { Handle } from "./handle.ts";

export interface GroupTarget extends Found {
  /** Whether the group may write. */
  writes: boolean;
}

const ofFolders = 0o2110;

/** Holds each file open, since another pod may swap in a symlink. A folder changes last, so one that is right vouches for the rest. */
function give(file: Handle, gid: number, bits: number): void {
  const { stats, self } = file;
  if (stats.isSymbolicLink()) return;
  // As on a kubelet, a file that cannot be changed, or has gone, does not stop the rest.
  if (stats.isDirectory())
    for (const name of readdirSync(self, "buffer"))
      ignoringErrors(() => file.child(name).use((child) => give(child, gid, bits)));
  chownSync(self, -1, gid);
  chmodSync(self, Number(stats.mode & 0o7777n) | bits | (stats.isDirectory() ? ofFolders : 0));
}

/** Gives volumes to a pod's `fsGroup`, as the kubelet does. What is made in them later gets the group from its folder. */
export const groupTask = {
  name: "fsGroup",
  run(targets: GroupTarget[], { gid, onRootMismatch }: FsGroup): void {
    for (const target of targets) {
      const bits = target.writes ? 0o660 : 0o440;
      reopen(target).use((root) => {
        const isRight = Number(root.stats.gid) === gid && (~Number(root.stats.mode) & (bits | ofFolders)) === 0;
        if (!(onRootMismatch && isRight)) give(root, gid, bits);
      });
    }
  },
};
