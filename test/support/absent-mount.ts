import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { temporaryDir } from "./cluster.ts";

/** Unmounts a file system, as an outage does. Gives a function that mounts it again, and lists what was made beneath. */
export function takeAway(mountPoint: string) {
  const held = temporaryDir();
  execFileSync("mount", ["--bind", mountPoint, held]);
  execFileSync("umount", ["-l", mountPoint]);
  let beneath: string[] | undefined;
  return () => {
    if (beneath) return beneath;
    beneath = readdirSync(mountPoint, { recursive: true, encoding: "utf8" });
    execFileSync("mount", ["--bind", held, mountPoint]);
    execFileSync("umount", ["-l", held]);
    return beneath;
  };
}
