import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { signalProcess } from "../../host/process-identity.ts";
import { threePipes } from "./pipes.ts";
import type { Child } from "./runtime.ts";

export interface ChildOptions {
  env: Record<string, string>;
  cwd: string;
  stdin: boolean;
}

function stream(fd: number, direction: "readable" | "writable"): Socket {
  return new Socket({ fd, readable: false, writable: false, [direction]: true }).on("error", () => {});
}

/** Starts a host program in a session of its own, with real pipes. No shell reads the arguments. */
export async function spawnChild([program = "", ...args]: string[], { env, cwd, stdin }: ChildOptions): Promise<Child> {
  const [input, output, errors] = await threePipes();
  const ours = [input.write, output.read, errors.read];
  try {
    const child = spawn(program, args, {
      env,
      cwd,
      detached: true,
      stdio: [stdin ? input.read : "ignore", output.write, errors.write],
    });
    const exited = new Promise<number>((resolve) => {
      child.once("exit", (code, signal) => resolve(code ?? 128 + constants.signals[signal ?? "SIGKILL"]));
    });
    await once(child, "spawn");
    const pid = child.pid as number;
    ours.length = stdin ? 0 : 1;
    return {
      pid,
      stdin: stdin ? stream(input.write, "writable") : undefined,
      stdout: stream(output.read, "readable"),
      stderr: stream(errors.read, "readable"),
      exited,
      kill: () => signalProcess(-pid, "SIGKILL"),
    };
  } finally {
    for (const fd of [...ours, input.read, output.write, errors.write]) closeSync(fd);
  }
}
