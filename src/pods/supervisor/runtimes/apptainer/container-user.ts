import type { Isolation } from "../../../protocol/pod-folder.ts";
import { StartError } from "../../runtime.ts";
import type { Ids } from "./confinement.ts";

function entries(file: string): string[][] {
  return file.split("\n").map((line) => line.split(":"));
}

function isNumber(text: string): boolean {
  return /^\d+$/.test(text);
}

/** Who a container runs as: the pod's ids, or else the image's `user[:group]`, looked up in the image's own files. */
export function containerUser(
  { user: imageUser, runAsUser, runAsGroup }: Pick<Isolation, "user" | "runAsUser" | "runAsGroup">,
  passwd: string,
  groups: string,
): Ids & { home: string } {
  const [user = "", group] = (runAsUser === undefined ? imageUser || "0" : `${runAsUser}`).split(":");
  const account = entries(passwd).find(([name, , uid]) => (isNumber(user) ? uid : name) === user);
  const uid = isNumber(user) ? user : account?.[2];
  if (uid === undefined) throw new StartError(`the image has no user ${user}`);
  const wanted = `${runAsGroup ?? (group || account?.[3] || 0)}`;
  const gid = isNumber(wanted) ? wanted : entries(groups).find(([name]) => name === wanted)?.[2];
  if (gid === undefined) throw new StartError(`the image has no group ${wanted}`);
  return { uid: Number(uid), gid: Number(gid), home: account?.[5] || "/" };
}
