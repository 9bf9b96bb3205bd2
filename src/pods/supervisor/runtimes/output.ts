import type { Readable } from "node:stream";
import type { Child } from "../runtime.ts";

const quietMs = 1000;

function ended(stream: Readable): Promise<void> {
  return new Promise((resolve) => {
    if (stream.destroyed) return resolve();
    let active = false;
    const watchdog = setInterval(() => {
      // The turn of the loop that comes first reads whatever is waiting in the pipe.
      setImmediate(() => {
        if (!active && !stream.isPaused()) stream.destroy();
        active = stream.isPaused();
      });
    }, quietMs);
    stream.on("data", () => (active = true));
    stream.once("close", () => {
      clearInterval(watchdog);
      resolve();
    });
  });
}

/** Waits for the last output of a child that has exited, but not for a silent process that inherited its pipes. */
export async function outputEnded({ stdin, stdout, stderr }: Child): Promise<void> {
  await Promise.all([ended(stdout), stderr && ended(stderr)]);
  stdin?.destroy();
}

/** The same for readers that take all that comes: it does not wait for a process that keeps writing either. */
export async function drainOutput(child: Child): Promise<void> {
  const streams = [child.stdout, child.stderr];
  for (const stream of streams) stream?.resume();
  const limit = setTimeout(() => setImmediate(() => streams.forEach((stream) => stream?.destroy())), 2 * quietMs);
  await outputEnded(child);
  clearTimeout(limit);
}
