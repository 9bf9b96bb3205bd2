/**
 * Tar archives, with names in latin1, which keeps every byte. The library `tar` reads a name that is not UTF-8, or that
 * has a line break, as another one.
 */

export interface TarHeader {
  path: string;
  /** The format's own letter, such as `0` for a file. */
  type: string;
  target: string;
  size: number;
  mode: number;
  uid: number;
  gid: number;
  /** In seconds. */
  mtime: number;
}

const [blockBytes, nameBytes, largestExtension] = [512, 100, 2 ** 20];
/** The offset and the length of each. */
const numbers = { mode: [100, 8], uid: [108, 8], gid: [116, 8], size: [124, 12], mtime: [136, 12] } as const;
const [checksumAt, typeAt, targetAt, magicAt, prefixAt] = [148, 156, 157, 257, 345];
const [withoutContent, extensions] = ["123456", "xgLK"];

export const endOfArchive = Buffer.alloc(2 * blockBytes);

export function padding(size: number): Buffer {
  return endOfArchive.subarray(0, (blockBytes - (size % blockBytes)) % blockBytes);
}

function textAt(bytes: Buffer, at: number, length: number): string {
  return bytes.toString("latin1", at, at + length).replace(/\0.*/s, "");
}

/** Octal, or binary if its first bit is set. A negative one counts as 0. */
function numberAt(block: Buffer, at: number, length: number): number {
  if (block.readInt8(at) >= 0) return Number.parseInt(textAt(block, at, length).trim() || "0", 8);
  return block[at] === 0x80 ? block.readUIntBE(at + length - 6, 6) : 0;
}

function checksumOf(block: Buffer): number {
  return block.reduce((sum, byte, at) => sum + (at >= checksumAt && at < typeAt ? 32 : byte), 0);
}

function decode(block: Buffer): TarHeader {
  if (numberAt(block, checksumAt, 8) !== checksumOf(block)) throw new Error("its archive is damaged, or is none");
  const prefix = textAt(block, magicAt, 6) === "ustar" ? textAt(block, prefixAt, 155) : "";
  const read = (name: keyof typeof numbers): number => numberAt(block, numbers[name][0], numbers[name][1]);
  return {
    path: (prefix && `${prefix}/`) + textAt(block, 0, nameBytes),
    type: textAt(block, typeAt, 1),
    target: textAt(block, targetAt, nameBytes),
    size: read("size"),
    mode: read("mode"),
    uid: read("uid"),
    gid: read("gid"),
    mtime: read("mtime"),
  };
}

/** What an extension says of the next entry. A record of the kind `x` is `LENGTH key=value` and a line break. */
function extension(type: string, content: Buffer): Partial<TarHeader> {
  if (type === "L" || type === "K") return { [type === "L" ? "path" : "target"]: textAt(content, 0, content.length) };
  const fields: Partial<TarHeader> = {};
  for (let text = type === "x" ? content.toString("latin1") : ""; text;) {
    const [start = "", length = 0, key = ""] = /^(\d+) ([^=]+)=/.exec(text) ?? [];
    if (Number(length) <= start.length) throw new Error("its archive is damaged in an extended header");
    const value = text.slice(start.length, Number(length) - 1).replace(/\0.*/s, "");
    if (key.startsWith("GNU.sparse.")) fields.type = "S";
    if (key === "path" || key === "linkpath") fields[key === "path" ? key : "target"] = value;
    if (key === "size" || key === "uid" || key === "gid" || key === "mtime")
      fields[key] = Math.max(0, Math.floor(Number(value)));
    text = text.slice(Number(length));
  }
  return fields;
}

/** Gives each entry's header, and then its content in pieces. It reads its input to the end. */
export async function* readTar(input: AsyncIterable<Buffer>): AsyncGenerator<TarHeader | Buffer> {
  const chunks = input[Symbol.asyncIterator]();
  let rest: Buffer = Buffer.alloc(0);
  /** Empty only at the end. */
  async function some(most: number): Promise<Buffer> {
    if (rest.length === 0) rest = ((await chunks.next()).value as Buffer | undefined) ?? rest;
    const piece = rest.subarray(0, most);
    rest = rest.subarray(piece.length);
    return piece;
  }
  /** Shorter only at the end. */
  async function all(length: number): Promise<Buffer> {
    const first = await some(length);
    return first.length === length || first.length === 0
      ? first
      : Buffer.concat([first, await all(length - first.length)]);
  }
  const truncated = new Error("its archive is truncated");
  try {
    for (let extended: Partial<TarHeader> = {}, block; (block = await all(blockBytes)).some(Boolean);) {
      if (block.length < blockBytes) throw truncated;
      const plain = decode(block);
      const isExtension = plain.type !== "" && extensions.includes(plain.type);
      const header = isExtension ? plain : { ...plain, ...extended };
      if (header.type === "" || header.type === "7") header.type = header.path.endsWith("/") ? "5" : "0";
      if (withoutContent.includes(header.type)) header.size = 0;
      if (![header.size, header.mode, header.uid, header.gid, header.mtime].every(Number.isSafeInteger))
        throw new Error("its archive is damaged in a number");
      if (isExtension) {
        if (header.size > largestExtension) throw new Error("its archive has a header of more than 1 MiB");
        extended = { ...extended, ...extension(header.type, await all(header.size)) };
      } else {
        extended = {};
        yield header;
        for (let left = header.size, piece; left > 0; left -= piece.length) {
          if ((piece = await some(left)).length === 0) throw truncated;
          yield piece;
        }
      }
      await all(padding(header.size).length);
    }
    while ((await some(Infinity)).length > 0);
  } finally {
    await chunks.return?.();
  }
}

/** In GNU's format. */
export function encodeHeader(header: TarHeader): Buffer {
  const block = Buffer.alloc(blockBytes);
  block.write(header.path, 0, nameBytes, "latin1");
  block.write(header.type, typeAt, "latin1");
  block.write(header.target, targetAt, nameBytes, "latin1");
  block.write("ustar  ", magicAt, "latin1");
  for (const [name, [at, length]] of Object.entries(numbers)) {
    const value = Math.min(header[name as keyof typeof numbers], 2 ** 48 - 1);
    if (value < 8 ** (length - 1)) block.write(value.toString(8).padStart(length - 1, "0"), at, "latin1");
    else block.fill(0x80, at, at + 1).writeUIntBE(value, at + length - 6, 6);
  }
  block.write(`${checksumOf(block).toString(8).padStart(6, "0")}\0 `, checksumAt, "latin1");
  const long = Object.entries({ L: header.path, K: header.target }).flatMap(([type, name]) => {
    if (name.length < nameBytes) return [];
    const size = name.length + 1;
    return [
      encodeHeader({ ...header, path: "long", target: "", type, size }),
      Buffer.from(`${name}\0`, "latin1"),
      padding(size),
    ];
  });
  return Buffer.concat([...long, block]);
}
