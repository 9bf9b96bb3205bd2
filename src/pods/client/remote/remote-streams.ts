import type { Duplex } from "node:stream";
import { onAbort } from "../../../async/abort.ts";
import { withDeadline } from "../../../async/time.ts";
import { Channel, type Request } from "../../protocol/channel.ts";
import { formatVersion } from "../../protocol/pod-folder.ts";
import { tunnel } from "../../protocol/tunnel.ts";

const openDeadlineMs = 20_000;

/** Asks a supervisor for a port of the pod, a log or a waiting call. A stream that the supervisor did not end is destroyed. */
export function openStream(
  socket: Duplex,
  request: Extract<Request, { type: "portForward" | "logs" | "apiCall" }>,
  signal: AbortSignal,
): Promise<Duplex> {
  const opened = new Promise<Duplex>((resolve, reject) => {
    const channel: Channel = new Channel(socket, {
      message(message): void {
        if (message.type === "error") reject(new Error(message.message));
        if (message.type !== "opened") return;
        const stream = tunnel(channel);
        const unfollow = onAbort(signal, () => stream.destroy());
        resolve(stream.once("close", unfollow));
      },
    });
    void channel.closed.then(() => reject(new Error("the connection to the pod's supervisor was lost")));
    channel.send({ ...request, version: formatVersion });
  });
  return withDeadline(openDeadlineMs, signal, () => opened).catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
}
