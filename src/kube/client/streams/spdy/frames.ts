import type { Writable } from "node:stream";

/** The types of control frame. */
export const frameTypes = {
  synStream: 1,
  synReply: 2,
  rstStream: 3,
  settings: 4,
  ping: 6,
  goAway: 7,
  headers: 8,
  windowUpdate: 9,
} as const;

export const headerBytes = 8;
export const finFlag = 1;

/** The control bit and version 3. */
export const controlMark = 0x8003;

export function dataHeader(id: number, length: number, fin = false): Buffer {
  const header = Buffer.allocUnsafe(headerBytes);
  header.writeUInt32BE(id, 0);
  header.writeUInt8(fin ? finFlag : 0, 4);
  header.writeUIntBE(length, 5, 3);
  return header;
}

/** A control frame of 32-bit fields, and a header block after them. */
export function controlFrame(type: number, fields: number[], block: Buffer = Buffer.alloc(0)): Buffer {
  const frame = Buffer.alloc(headerBytes + 4 * fields.length + block.length);
  frame.writeUInt16BE(controlMark, 0);
  frame.writeUInt16BE(type, 2);
  frame.writeUIntBE(frame.length - headerBytes, 5, 3);
  fields.forEach((field, index) => frame.writeUInt32BE(field, headerBytes + 4 * index));
  block.copy(frame, frame.length - block.length);
  return frame;
}

/** Calls `done` once the socket is done with the chunks, which are not copied. */
export function writeData(socket: Writable, id: number, chunks: Buffer[], done: (error?: Error | null) => void): void {
  socket.cork();
  chunks.forEach((chunk, index) => {
    socket.write(dataHeader(id, chunk.length));
    socket.write(chunk, index === chunks.length - 1 ? done : undefined);
  });
  socket.uncork();
}
