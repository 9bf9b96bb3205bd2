import { constants, inflateRawSync } from "node:zlib";
import { messageOf } from "../../../../data/errors.ts";
import { ProtocolError } from "../protocol-error.ts";
import { dictionary } from "./dictionary.ts";

export const maxInflatedBytes = 16 * 1024;
const windowBytes = 32 * 1024;
const dictionaryId = 0xe3c6a7c2;

/**
 * Reads the header blocks of one connection, which are parts of one zlib stream. Each ends in a sync flush, so it can
 * be inflated by itself, given the text before it as its dictionary. That keeps the frame parser synchronous.
 */
export class HeaderBlockReader {
  #window: Buffer | undefined;

  read(block: Buffer): Map<string, string> {
    const deflated = this.#window ? block : afterZlibHeader(block);
    const window = this.#window ?? dictionary;
    let text: Buffer;
    try {
      text = inflateRawSync(deflated, {
        dictionary: window,
        finishFlush: constants.Z_SYNC_FLUSH,
        maxOutputLength: maxInflatedBytes,
      });
    } catch (error) {
      throw new ProtocolError(`a header block does not inflate: ${messageOf(error)}`);
    }
    this.#window = Buffer.concat([window, text]).subarray(-windowBytes);
    return parseHeaders(text);
  }
}

/** Stored uncompressed, and followed by a sync flush. A connection's first one also opens the zlib stream. */
export function headerBlock(headers: Record<string, string>, first: boolean): Buffer {
  const count = (value: number): Buffer => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const strings = Object.entries(headers).flatMap((pair) => pair.map((string) => Buffer.from(string)));
  const text = Buffer.concat([count(strings.length / 2), ...strings.flatMap((bytes) => [count(bytes.length), bytes])]);
  const stored = Buffer.alloc(5);
  stored.writeUInt16LE(text.length, 1);
  stored.writeUInt16LE(0xffff - text.length, 3);
  return Buffer.concat([Buffer.from(first ? "7801" : "", "hex"), stored, text, Buffer.from("000000ffff", "hex")]);
}

function afterZlibHeader(block: Buffer): Buffer {
  const header = block.length >= 6 ? block.readUInt16BE(0) : 0;
  if ((header & 0x0f00) !== 0x0800 || header % 31 !== 0) throw new ProtocolError("a header block is not zlib");
  if ((header & 0x20) === 0) return block.subarray(2);
  if (block.readUInt32BE(2) !== dictionaryId) throw new ProtocolError("a header block names an unknown dictionary");
  return block.subarray(6);
}

function parseHeaders(text: Buffer): Map<string, string> {
  let at = 0;
  function take(length: number): Buffer {
    if (length > text.length - at) throw new ProtocolError("a header block is cut short");
    return text.subarray(at, (at += length));
  }
  const string = (): string => take(take(4).readUInt32BE()).toString();
  const headers = new Map<string, string>();
  for (let count = take(4).readUInt32BE(); count > 0; count--) headers.set(string().toLowerCase(), string());
  return headers;
}
