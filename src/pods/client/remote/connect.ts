import { once } from "node:events";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import { childController } from "../../../async/abort.ts";
import { withDeadline } from "../../../async/time.ts";
import { dialFailure, dialPlace, type Place } from "../../../host/dial.ts";
import { SiteError } from "../../../site/site.ts";
import { channelSecurity, type Announcement } from "../../protocol/job.ts";

const connectDeadlineMs = 10_000;

/** Connects to a supervisor on another host. Whoever else has its port does not have its key, and is told nothing. */
export async function connectToJob(
  { address, port }: Pick<Announcement, "address" | "port">,
  key: string,
  signal: AbortSignal,
  dial: (...args: [Place & { atOnce: true }, AbortSignal]) => Promise<Duplex> = dialPlace,
): Promise<Duplex> {
  const life = childController();
  try {
    return await withDeadline(connectDeadlineMs, signal, async () => {
      const plain = await dial({ host: address, port, atOnce: true }, life.signal);

      const socket = connect({
        ...channelSecurity,
        socket: plain,
        pskCallback: () => ({ psk: Buffer.from(key, "hex"), identity: "farlet" }),
        // This is asked only of a server that has shown a certificate instead.
        checkServerIdentity: () => new Error("the server does not have the pod's key"),
      });
      // A supervisor that ends its half has gone. `plain` stays open until all is read: its close would drop the rest.
      socket.allowHalfOpen = false;
      socket.on("error", () => {}).once("close", () => life.abort());
      await once(socket, "secureConnect", { signal: life.signal });
      return socket;
    });
  } catch (error) {
    life.abort();
    if (error instanceof SiteError) throw error;
    throw new Error(dialFailure(error), { cause: error });
  }
}
