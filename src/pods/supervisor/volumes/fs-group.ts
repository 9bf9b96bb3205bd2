import { statSync } from "node:fs";
import { runAsOwner, type SubordinateIds } from "../../../host/subordinate-ids.ts";
import type { FsGroup } from "../../protocol/pod-folder.ts";

export interface GroupTarget {
  path: string;
  /** Whether the group may write. */
  writes: boolean;
}

/** A root changes last, so one that is right says that all below it is. */
const script = `gid=$1; shift; while [ $# -gt 0 ]; do
  chgrp -hR "$gid" "$2" && chmod -R "$1" "$2" && find "$2" -depth -type d -exec chmod ug+x,g+s {} + || exit; shift 2; done`;

/** Gives volumes to a pod's `fsGroup`, as the kubelet does. What is made in them later gets the group from its folder. */
export async function giveToGroup(
  targets: readonly GroupTarget[],
  { gid, onRootMismatch }: FsGroup,
  ids: SubordinateIds,
  signal: AbortSignal,
): Promise<void> {
  const onHost = gid === 0 ? process.getegid?.() : ids.gids.first + gid - 1;
  const matches = ({ path }: GroupTarget): boolean =>
    statSync(path).gid === onHost && (statSync(path).mode & 0o2770) === 0o2770;
  const args = targets
    .filter((target) => !onRootMismatch || !matches(target))
    .flatMap(({ path, writes }) => [writes ? "ug+rw" : "ug+r", path]);
  if (args.length > 0)
    await runAsOwner(ids, ["sh", "-c", script, "sh", `+${gid}`, ...args], { name: "fsGroup", signal });
}
