import { spawn } from "node:child_process";
import { once } from "node:events";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { onAbort } from "../async/abort.ts";
import { Guard } from "./guard.ts";
import { signalProcess } from "./process-identity.ts";

export interface RunOptions {
  /** For the error. Default: the program's. */
  name?: string;
  signal?: AbortSignal;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** A program ended without success. `stderr` is the end of what it said. */
export class ProgramError extends Error {
  readonly stderr: string;

  constructor(name: string, how: string, stderr: string) {
    super(`${name}: ${stderr.replaceAll(/\s+/g, " ").trim().slice(-600) || `it ended with ${how}`}`);
    this.stderr = stderr;
  }
}

export const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const keptCharacters = 16_384;
const mostOutputBytes = 16 * 2 ** 20;

/** Gives what a program prints. No process of it runs once this has settled, or once this process has died. */
export async function runToEnd([program = "", ...args]: readonly string[], options: RunOptions = {}): Promise<Buffer> {
  const { name = basename(program), signal, env = { PATH: systemPath, LC_ALL: "C" }, cwd = "/", input = [] } = options;
  signal?.throwIfAborted();
  const child = spawn(program, args, { env, cwd, detached: true });
  await once(child, "spawn");
  const pid = child.pid as number;
  const kill = (): void => signalProcess(-pid, "SIGKILL");
  const closed = once(child, "close") as Promise<[number | null, string | null]>;
  const guard = new Guard();
  guard.cover({ pid, exited: closed });
  const unfollow = onAbort(signal, kill);
  if (signal?.aborted) kill();
  const output: Buffer[] = [];
  let [bytes, stderr] = [0, ""];
  child.stdout.on("data", (chunk: Buffer) => ((bytes += chunk.length) > mostOutputBytes ? kill() : output.push(chunk)));
  child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr = (stderr + text).slice(-keptCharacters)));
  let failure: Error | undefined;
  async function* fed(): AsyncGenerator<Uint8Array> {
    try {
      yield* input;
    } catch (error) {
      failure = error as Error;
    }
  }
  // A program may end without reading all of it.
  await pipeline(fed, child.stdin).catch(() => (failure = undefined));
  const [code, killedBy] = await closed.finally(unfollow);
  void guard.end();
  signal?.throwIfAborted();
  if (failure) throw failure;
  if (code !== 0) throw new ProgramError(name, killedBy ?? `exit code ${code}`, stderr);
  return Buffer.concat(output);
}
