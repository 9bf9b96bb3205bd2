import { basename } from "node:path";
import { DeadlineError, withDeadline } from "../async/time.ts";
import { spawnGuarded } from "../host/guarded-process.ts";

interface RunOptions {
  env: NodeJS.ProcessEnv;
  cwd?: string;
  timeoutMs: number;
  signal: AbortSignal | undefined;
  /** Output that matches, on either stream, is the result whatever the exit code. */
  succeedsWith?: RegExp;
}

const keptCharacters = 65_536;

/** Runs a program to its end and gives the last of its output. Whatever happens, it has ended when this settles. */
export async function runProgram(
  program: string,
  args: string[],
  { env, cwd, timeoutMs, signal, succeedsWith }: RunOptions,
): Promise<string> {
  signal?.throwIfAborted();
  const child = spawnGuarded(program, args, { env, cwd, output: "pipe" });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]?.setEncoding("utf8").on("data", (text: string) => {
      output[name] = (output[name] + text).slice(-keptCharacters);
    });
  }
  try {
    const { code, how } = await withDeadline(timeoutMs, signal, () => child.ended);
    const expected = Object.values(output).find((text) => succeedsWith?.test(text));
    if (expected !== undefined) return expected;
    if (code === 0) return output.stdout;
    const said = (output.stderr.trim() || output.stdout.trim()).split("\n").slice(-8).join("\n");
    throw new Error(`${basename(program)} ended with ${how}${said && `: ${said}`}`);
  } catch (error) {
    child.kill("SIGKILL");
    await child.ended;
    if (!(error instanceof DeadlineError)) throw error;
    throw new Error(`${basename(program)} did not end within ${timeoutMs / 1000} s`, { cause: error });
  }
}
