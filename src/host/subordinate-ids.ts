/** The further user and group ids that an administrator has lent this account. */

import { execFileSync } from "node:child_process";
import { userInfo } from "node:os";
import { ignoringErrors } from "../data/errors.ts";
import { readIfExists } from "./files.ts";
import { runToEnd, systemPath, type RunOptions } from "./run-to-end.ts";

export interface IdRange {
  first: number;
  count: number;
}

/** In a pod, 0 is the account itself, and 1 is the first of a range. */
export interface SubordinateIds {
  uids: IdRange;
  gids: IdRange;
}

/** Images count on `nobody`. */
export const fewestIds = 65_534;

/** The first range that is large enough, from lines of `owner:first:count`. */
export function rangeIn(text: string, owners: readonly string[]): IdRange | undefined {
  const own = text.split("\n").flatMap((line) => {
    const [, owner = "", first, count] = /^([^:]+):(\d{1,10}):(\d{1,10})$/.exec(line) ?? [];
    return owners.includes(owner) ? { first: Number(first), count: Number(count) } : [];
  });
  return own.find(({ count }) => count >= fewestIds);
}

function listed(kind: "uid" | "gid", name: string): string {
  const read = (file: string): string => ignoringErrors(() => readIfExists(`/etc/${file}`)) ?? "";
  if (!/^subid:\s*(?!files\b)\w/m.test(read("nsswitch.conf"))) return read(`sub${kind}`);
  const args = kind === "gid" ? ["-g", name] : [name];
  const options = { encoding: "utf8", env: { PATH: systemPath }, stdio: "pipe", timeout: 10_000 } as const;
  const text = ignoringErrors(() => execFileSync("getsubids", args, options)) ?? "";
  return text.replaceAll(/^\d+: (.+) (\d+) (\d+)$/gm, "$1:$2:$3");
}

/** Those on record. Whether they can be used shows only when that is tried. */
export function subordinateIds(): SubordinateIds | undefined {
  const uid = `${process.geteuid?.()}`;
  const name = ignoringErrors(() => userInfo().username) ?? uid;
  const uids = rangeIn(listed("uid", name), [name, uid]);
  const gids = uids && rangeIn(listed("gid", name), [name, uid]);
  return gids && { uids, gids };
}

export function describeIds({ uids, gids }: SubordinateIds): string {
  return `u${uids.first}+${uids.count}-g${gids.first}+${gids.count}`;
}

/** A shell's commands that give the new user namespace of process `$pid` its ids. */
function mapping({ uids, gids }: SubordinateIds): string {
  const map = (own: number | undefined, { first, count }: IdRange): string => `$pid 0 ${own} 1 1 ${first} ${count}`;
  return `newuidmap ${map(process.geteuid?.(), uids)} && newgidmap ${map(process.getegid?.(), gids)}`;
}

export async function mapSubordinateIds(pid: number, ids: SubordinateIds): Promise<void> {
  await runToEnd(["/bin/sh", "-c", `pid=${pid}; ${mapping(ids)}`], { name: "cannot use the subordinate ids" });
}

/** The command that runs another as root of a user namespace with these ids, which has power over all that pods write. */
export function asOwner(ids: SubordinateIds, argv: readonly string[]): string[] {
  // `yes` holds the namespace until its pipe closes.
  const script = `exec 4<&0; unshare --user sh -c 'echo $$; exec yes 2>/dev/null' | { read -r pid && ${mapping(ids)} &&
    exec 5</proc/$pid/ns/user && exec nsenter --user=/proc/self/fd/5 --preserve-credentials -- "$@" <&4; }`;
  return ["/bin/sh", "-c", script, "sh", ...argv];
}

export function runAsOwner(ids: SubordinateIds, argv: readonly string[], options: RunOptions = {}): Promise<Buffer> {
  return runToEnd(asOwner(ids, argv), { name: argv[0], ...options });
}
