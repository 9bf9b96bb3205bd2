import { constants } from "node:os";
import type { SubordinateIds } from "../../../../../host/subordinate-ids.ts";
import type { Launcher } from "../../../launcher/launcher.ts";
import { LINUX_CAPABILITY_VERSION_3, PR_SET_KEEPCAPS, PR_SET_PDEATHSIG } from "../../../launcher/linux.ts";
import type { StreamOptions } from "../../../runtime.ts";
import type { ContainerUser } from "../container-user.ts";

const CAP_SYS_ADMIN = 21;

export function fitsWithin({ uids, gids }: SubordinateIds, { uid, gid, groups }: ContainerUser): boolean {
  return uid <= uids.count && Math.max(gid, ...groups) <= gids.count;
}

function words(...values: number[]): Uint8Array {
  return new Uint8Array(Uint32Array.from(values).buffer);
}

/**
 * Gives a launcher that has its standard streams the container's user. Until it becomes the command it keeps the right
 * to load a seccomp profile, which also keeps the container's processes from tracing it.
 */
export async function becomeUser(
  launcher: Launcher,
  user: ContainerUser,
  capabilities: readonly number[],
  { stdin, tty }: StreamOptions,
): Promise<void> {
  const { uid, gid, groups } = user;
  // So that it can open /dev/stdout. Without input, descriptor 0 is the host's /dev/null.
  if (uid !== 0) for (const fd of stdin || tty ? [0, 1, 2] : [1, 2]) await launcher.attempt("fchown", fd, uid, -1);
  await launcher.call("setgroups", groups.length, words(...groups));
  await launcher.call("setresgid", gid, gid, gid);
  await launcher.call("prctl", PR_SET_KEEPCAPS, 1);
  await launcher.call("setresuid", uid, uid, uid);
  const permitted = [...capabilities, CAP_SYS_ADMIN].reduce((set, number) => set | (1 << number), 0);
  const effective = uid === 0 ? permitted : 1 << CAP_SYS_ADMIN;
  await launcher.call("capset", words(LINUX_CAPABILITY_VERSION_3, 0), words(effective, permitted, 0, 0, 0, 0));
  // A change of user has cleared it.
  await launcher.call("prctl", PR_SET_PDEATHSIG, constants.signals.SIGKILL);
}
