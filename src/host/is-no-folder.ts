import { spawn } from "node:child_process";
import { once } from "node:events";
import { withDeadline } from "../async/time.ts";

const patienceMs = 2000;

/** Whether something other than a folder is at the path. A shell looks, since a file system that hangs would keep a thread of ours. */
export function isNoFolder(path: string): Promise<boolean> {
  return withDeadline(patienceMs, undefined, async (signal) => {
    const args = ["-c", '[ -e "$1" ] && [ ! -d "$1" ]', "sh", path];
    const shell = spawn("/bin/sh", args, { stdio: "ignore", signal, killSignal: "SIGKILL" });
    return (await once(shell, "exit"))[0] === 0;
  }).catch(() => false);
}
