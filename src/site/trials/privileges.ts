/** What the host gives this account, without which containers work less well. */

import { closeSync, openSync } from "node:fs";
import { messageOf } from "../../data/errors.ts";
import { meaningOf } from "../../host/files.ts";
import { fewestIds, runAsOwner, subordinateIds } from "../../host/subordinate-ids.ts";
import type { Finding } from "../../sdk/provider.ts";

export function tryFuse(): Finding {
  try {
    closeSync(openSync("/dev/fuse", "r+"));
    return "this user may open /dev/fuse";
  } catch (error) {
    const remedy = "an administrator can load the module fuse, and give the device mode 0666";
    return {
      warning: `/dev/fuse does not open (${meaningOf(error)}), so a host like this one unpacks a SIF file, or a Slurm job's image, for each pod: ${remedy}`,
    };
  }
}

export async function trySubordinateIds(signal: AbortSignal): Promise<Finding> {
  const ids = subordinateIds();
  const remedy = `an administrator can give it ${fewestIds + 2} in /etc/subuid and /etc/subgid, and install newuidmap`;
  if (!ids) return `this account has none, so each container has one identity: ${remedy}`;
  return runAsOwner(ids, ["true"], { name: "they cannot be used", signal }).then(
    () => `containers can have ${Math.min(ids.uids.count, ids.gids.count)} users and groups beside root`,
    (error: unknown) => ({ warning: `${messageOf(error)}, so each container has one identity` }),
  );
}
