import { constants, createDeflate } from "node:zlib";
import { dictionary } from "../../../src/kube/client/streams/spdy/dictionary.ts";

export function u32(value: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function control(type: number, body: Buffer, flags = 0) {
  return Buffer.concat([u32(0x80030000 + type), u32(flags * 2 ** 24 + body.length), body]);
}

export function data(id: number, payload: Uint8Array, fin = false) {
  return Buffer.concat([u32(id), u32((fin ? 2 ** 24 : 0) + payload.length), payload]);
}

/** Makes a client's SYN_STREAM frames, with one zlib stream for all of them as a real client has. */
export function streamOpener() {
  const deflate = createDeflate({ dictionary, level: 9 });
  const chunks: Buffer[] = [];
  deflate.on("data", (chunk) => chunks.push(chunk));
  return async (id: number, headers: Record<string, string>, fin = false) => {
    const texts = Object.entries(headers)
      .flat()
      .map((text) => Buffer.from(text));
    deflate.write(Buffer.concat([u32(texts.length / 2), ...texts.flatMap((text) => [u32(text.length), text])]));
    await new Promise<void>((resolve) => deflate.flush(constants.Z_SYNC_FLUSH, resolve));
    return control(1, Buffer.concat([u32(id), Buffer.alloc(6), ...chunks.splice(0)]), fin ? 1 : 0);
  };
}

/** The whole frames among a server's bytes. DATA has type 0. */
export function serverFrames(bytes: Buffer) {
  const frames = [];
  for (let at = 0; at + 8 <= bytes.length;) {
    const end = at + 8 + bytes.readUIntBE(at + 5, 3);
    if (end > bytes.length) break;
    const type = bytes[at]! & 0x80 ? bytes.readUInt16BE(at + 2) : 0;
    const id = bytes.readUInt32BE(type === 0 ? at : at + 8);
    frames.push({ type, id, fin: bytes[at + 4] === 1, body: bytes.subarray(at + 8, end) });
    at = end;
  }
  return frames;
}
