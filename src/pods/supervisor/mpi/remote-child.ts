import { PassThrough } from "node:stream";
import type { Channel } from "../../protocol/channel.ts";
import type { Child, StreamOptions } from "../runtime.ts";

const killed = 137;

/** The command that a rank's process runs for this channel. Rejects if it cannot be started. */
export function remoteChild(channel: Channel, { stdin: hasInput, tty }: StreamOptions): Promise<Child> {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  let code = killed;
  const exited = channel.closed.then(() => {
    for (const stream of [stdout, stderr]) stream.end();
    return code;
  });

  function child(): Child {
    const stdin = hasInput ? new PassThrough() : undefined;
    if (stdin) channel.forward("stdin", stdin);
    stdin?.once("end", () => channel.send({ type: "stdinEnd" }));
    return {
      // No process of this host.
      pid: 0,
      stdin,
      stdout,
      stderr: tty ? undefined : stderr,
      exited,
      kill: () => channel.destroy(),
      resize: (size) => channel.send({ type: "resize", size }),
    };
  }

  return new Promise((resolve, reject) => {
    channel.receiver = {
      sink: (kind) => (kind === "stdout" ? stdout : stderr),
      message(message): void {
        if (message.type === "opened") resolve(child());
        if (message.type === "error") reject(new Error(message.message));
        if (message.type === "exit") code = message.code;
      },
    };
    void exited.then(() => reject(new Error("rank 0 has ended")));
  });
}
