import type { ClientHttp2Session } from "node:http2";
import { unescape } from "node:querystring";
import { Duplex } from "node:stream";
import { onAbort } from "../../async/abort.ts";
import { SiteError, type SitePlace } from "../site.ts";
import { cancel } from "../wire.ts";

export type Target =
  | SitePlace
  /** A new site process. This is the path of its record, and empty for one that only looks. */
  | { claim: string };

/** The signal ends the attempt, and later the connection. */
export function openTarget(session: ClientHttp2Session, target: Target, signal: AbortSignal): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const stream = session.request({ ":method": "POST", target: encodeURIComponent(JSON.stringify(target)) });
    const connection = new Duplex({
      read: () => void stream.resume(),
      write: (chunk: Buffer, _, done) => void stream.write(chunk, done),
      final: (done) => void stream.end(done),
      destroy(error, done): void {
        reject(error ?? (signal.aborted ? signal.reason : new SiteError("the SSH connection was lost")));
        unfollow();
        if (!stream.closed) cancel(stream);
        done(error);
      },
    }).on("error", () => {});
    const unfollow = onAbort(signal, () => connection.destroy());
    stream
      .on("error", () => {})
      .on("data", (chunk: Buffer) => connection.destroyed || connection.push(chunk) || stream.pause());
    // A stream that is reset ends too.
    stream.once("end", () => (stream.rstCode || session.destroyed ? connection.destroy() : connection.push(null)));
    stream.once("close", () => (stream.rstCode || session.destroyed) && connection.destroy());
    if ("atOnce" in target && target.atOnce) resolve(connection);
    stream.once("response", ({ failure }) =>
      failure ? connection.destroy(new Error(unescape(String(failure)))) : resolve(connection),
    );
  });
}
