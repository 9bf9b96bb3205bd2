import { mapSubordinateIds, type SubordinateIds } from "../../../host/subordinate-ids.ts";
import type { Launcher } from "./launcher.ts";
import { CLONE_NEWUSER } from "./linux.ts";

export interface Ids {
  uid: number;
  gid: number;
}

/** Makes a user namespace with one identity, `inside`, which stands for the launcher's present one. */
export async function unshareUser(launcher: Launcher, inside: Ids, outside: Ids, otherNamespaces = 0): Promise<void> {
  await launcher.call("unshare", CLONE_NEWUSER | otherNamespaces);
  await launcher.writeFile("/proc/self/setgroups", "deny");
  await mapIds(launcher, "self", inside, outside);
}

/** Gives a new user namespace its one identity. The launcher is in that namespace, or in its parent. */
export async function mapIds(launcher: Launcher, pid: number | "self", inside: Ids, outside: Ids): Promise<void> {
  await launcher.writeFile(`/proc/${pid}/uid_map`, `${inside.uid} ${outside.uid} 1`);
  await launcher.writeFile(`/proc/${pid}/gid_map`, `${inside.gid} ${outside.gid} 1`);
}

/** Makes the launcher root of a user namespace of its own, in which it may make other namespaces. */
export async function becomeRoot(launcher: Launcher, otherNamespaces: number, ids?: SubordinateIds): Promise<void> {
  if (ids) {
    await launcher.call("unshare", CLONE_NEWUSER | otherNamespaces);
    return mapSubordinateIds(launcher.pid, ids);
  }
  const host = { uid: process.geteuid?.() ?? 0, gid: process.getegid?.() ?? 0 };
  await unshareUser(launcher, { uid: 0, gid: 0 }, host, otherNamespaces);
}
