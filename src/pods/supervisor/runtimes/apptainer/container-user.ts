import type { Isolation } from "../../../protocol/pod-folder.ts";
import type { Ids } from "../../launcher/user-namespace.ts";
import { StartError } from "../../runtime.ts";

export interface ContainerUser extends Ids {
  /** Its own among them. */
  groups: number[];
  home: string;
}

function entries(file: string): string[][] {
  return file.split("\n").map((line) => line.split(":"));
}

function isNumber(text: string): boolean {
  return /^\d+$/.test(text);
}

/** Who a container runs as: the pod's ids, or else the image's `user[:group]`, looked up in the image's own files. */
export function containerUser(
  isolation: Pick<Isolation, "user" | "runAsUser" | "runAsGroup" | "groups" | "strictGroups">,
  passwd: string,
  groups: string,
): ContainerUser {
  const { user: imageUser, runAsUser, runAsGroup, groups: ofPod = [], strictGroups } = isolation;
  const [user = "", group] = (runAsUser === undefined ? imageUser || "0" : `${runAsUser}`).split(":");
  const account = entries(passwd).find(([name, , uid]) => (isNumber(user) ? uid : name) === user);
  const uid = isNumber(user) ? user : account?.[2];
  if (uid === undefined) throw new StartError(`the image has no user ${user}`);
  const wanted = `${runAsGroup ?? (group || account?.[3] || 0)}`;
  const gid = isNumber(wanted) ? wanted : entries(groups).find(([name]) => name === wanted)?.[2];
  if (gid === undefined) throw new StartError(`the image has no group ${wanted}`);
  const ofImage = entries(strictGroups ? "" : groups).flatMap(([, , id = "", members = ""]) =>
    account?.[0] && isNumber(id) && members.split(",").includes(account[0]) ? Number(id) : [],
  );
  return {
    uid: Number(uid),
    gid: Number(gid),
    groups: [...new Set([Number(gid), ...ofImage, ...ofPod])],
    home: account?.[5] || "/",
  };
}
