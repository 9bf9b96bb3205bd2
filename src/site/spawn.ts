import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { spawnGuarded } from "../host/guarded-process.ts";

/** This halves the threads of a supervisor, which every pod pays for, and of farlet's other processes. */
export const nodeFlags = ["--v8-pool-size=1"];

interface SiteChild {
  socket: Socket;
  stderr: Readable;
  /** Completes "it ended with". */
  ended: Promise<string>;
  kill(this: void): void;
}

/** Starts a site's process on this host. One that hangs would never see the end of its input, so it has a guard. */
export function spawnSite(bundle: string, args: string[] = []): SiteChild {
  const env = { ...process.env, NODE_OPTIONS: undefined };
  const argv = [...nodeFlags, bundle, ...args];
  const child = spawnGuarded(process.execPath, argv, { env, cwd: "/", duplex: true, output: "pipe" });
  const { socket, stderr } = child;
  if (!socket || !stderr) throw new Error("cannot start a process");
  return { socket, stderr, ended: child.ended.then(({ how }) => how), kill: () => child.kill("SIGKILL") };
}
