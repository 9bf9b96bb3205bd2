import { once } from "node:events";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import { withDeadline } from "../../../async/time.ts";
import { dialFailure } from "../../../host/dial.ts";
import { channelSecurity, type Announcement } from "../../protocol/job.ts";

const connectDeadlineMs = 10_000;

/** Connects to a supervisor on another host. Whoever else has its port does not have its key, and is told nothing. */
export async function connectToJob(
  { address, port }: Pick<Announcement, "address" | "port">,
  key: string,
  signal: AbortSignal,
): Promise<Duplex> {
  const socket = connect({
    ...channelSecurity,
    host: address,
    port,
    pskCallback: () => ({ psk: Buffer.from(key, "hex"), identity: "farlet" }),
    // This is asked only of a server that has shown a certificate instead.
    checkServerIdentity: () => new Error("the server does not have the pod's key"),
  });
  socket
    .on("error", () => {})
    .setNoDelay()
    .setKeepAlive(true, 30_000);
  try {
    await withDeadline(connectDeadlineMs, signal, () => once(socket, "secureConnect"));
    return socket;
  } catch (error) {
    socket.destroy();
    throw new Error(dialFailure(error), { cause: error });
  }
}
