/** Datagrams in a stream. Each follows its length, in two bytes. */

import { createSocket } from "node:dgram";
import { once } from "node:events";
import type { Duplex } from "node:stream";

/** Beyond this they are dropped, as by a router whose queue is full. */
const mostQueuedBytes = 512 * 1024;

export function writeDatagram(stream: Duplex, datagram: Buffer): void {
  if (!stream.writable || stream.writableLength > mostQueuedBytes) return;
  const length = Buffer.alloc(2);
  length.writeUInt16BE(datagram.length);
  stream.write(Buffer.concat([length, datagram]));
}

export function readDatagrams(stream: Duplex, take: (datagram: Buffer) => void): Duplex {
  let rest: Buffer = Buffer.alloc(0);
  return stream.on("data", (chunk: Buffer) => {
    rest = Buffer.concat([rest, chunk]);
    for (let end; rest.length >= 2 && rest.length >= (end = 2 + rest.readUInt16BE()); rest = rest.subarray(end))
      take(rest.subarray(2, end));
  });
}

/** Joins the stream to a UDP port of this host's loopback, until the signal aborts. */
export async function joinDatagrams(stream: Duplex, port: number, signal: AbortSignal): Promise<void> {
  const socket = createSocket({ type: "udp4", signal }).on("error", () => {});
  socket.on("message", (datagram) => writeDatagram(stream, datagram)).connect(port, "127.0.0.1");
  await once(socket, "connect", { signal });
  readDatagrams(stream, (datagram) => signal.aborted || socket.send(datagram));
}
