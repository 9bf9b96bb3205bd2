import { Duplex } from "node:stream";
import type { Channel } from "./channel.ts";

/** One end of a connection that is carried over a channel. Each direction ends by itself. */
export function tunnel(channel: Channel): Duplex {
  let inputEnded = false;
  const stream: Duplex = new Duplex({
    read: () => channel.resume(),
    write(chunk: Buffer, _encoding, done): void {
      if (channel.write("stdin", chunk)) done();
      else channel.drained(done);
    },
    final(done): void {
      channel.send({ type: "stdinEnd" });
      done();
    },
    destroy(error, done): void {
      if (inputEnded && stream.writableFinished) channel.end();
      else channel.destroy();
      done(error);
    },
  });
  channel.receiver = {
    data(chunk): void {
      if (!stream.push(chunk)) channel.pause();
    },
    message({ type }): void {
      inputEnded ||= type === "stdinEnd";
      if (type === "stdinEnd") stream.push(null);
    },
  };
  void channel.closed.then(() => {
    // What has arrived in full is still to be read.
    if (inputEnded && !stream.readableEnded) stream.once("end", () => stream.destroy());
    else stream.destroy();
  });
  return stream;
}
