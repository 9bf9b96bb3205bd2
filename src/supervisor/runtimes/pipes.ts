import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";

export interface Pipe {
  read: number;
  write: number;
}

/** Holds three pipes as descriptors 3 to 5 of a shell, prints its process id and waits for the end of input. */
const script = `exec 9<&0
: | { exec 3<&0; : | { exec 4<&0; : | { exec 5<&0; read -r pid rest </proc/self/stat; echo $pid; read -r _ <&9; }; }; }`;

/**
 * Three real pipes. What Node.js calls a pipe is a socket, on which `echo >/dev/stdout` fails, and it cannot call
 * pipe(2). A shell can, and /proc opens either end of its pipes.
 */
export async function threePipes(): Promise<[Pipe, Pipe, Pipe]> {
  const shell = spawn("/bin/sh", ["-c", script], { stdio: ["pipe", "pipe", "ignore"], env: {} });
  const opened: number[] = [];
  try {
    await once(shell, "spawn");
    const [line] = (await Promise.race([once(shell.stdout, "data"), once(shell.stdout, "end")])) as [Buffer?];
    if (!line) throw new Error("cannot make pipes: /bin/sh ended early");
    const end = (fd: number, flags: string): number => {
      const result = openSync(`/proc/${Number(String(line))}/fd/${fd}`, flags);
      opened.push(result);
      return result;
    };
    const pipe = (fd: number): Pipe => ({ read: end(fd, "r"), write: end(fd, "a") });
    return [pipe(3), pipe(4), pipe(5)];
  } catch (error) {
    for (const fd of opened) closeSync(fd);
    throw error;
  } finally {
    shell.stdin?.destroy();
  }
}
