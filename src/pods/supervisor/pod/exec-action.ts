import { messageOf } from "../../../data/errors.ts";
import { NotRunError } from "../../../probes/actions.ts";
import type { RunningContainer } from "../runtime.ts";
import { drainOutput } from "../runtimes/output.ts";

const maxOutputBytes = 10 * 1024;

/** Runs the command of a probe or a hook, and throws its output if it fails. */
export async function execAction(process: RunningContainer, argv: string[], signal: AbortSignal): Promise<void> {
  const child = await process.exec(argv, { stdin: false, tty: false }).catch((error: unknown) => {
    throw new NotRunError(messageOf(error));
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on(
      "data",
      (chunk: Buffer) => (output += chunk.toString("utf8", 0, Math.max(0, maxOutputBytes - output.length))),
    );
  }
  const kill = (): void => child.kill();
  if (signal.aborted) kill();
  signal.addEventListener("abort", kill);
  const code = await child.exited;
  signal.removeEventListener("abort", kill);
  const ended = drainOutput(child);
  if (code === 0) return;
  await ended;
  throw new Error(output);
}
