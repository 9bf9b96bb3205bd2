import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeHeader, endOfArchive, padding, readTar } from "../../../src/images/layers/tar.ts";

const name = fc
  .uint8Array({ min: 1, minLength: 1, maxLength: 200, size: "max" })
  .map((bytes) => Buffer.from(bytes).toString("latin1"));
const id = fc.nat(2 ** 32 - 1);
const file = fc.record({
  path: name,
  target: name,
  mode: fc.nat(0o7777),
  uid: id,
  gid: id,
  mtime: id,
  size: fc.nat(1100),
});

async function read(archive: Buffer, chunkBytes: number) {
  const chunks = Array.from({ length: Math.ceil(archive.length / chunkBytes) }, (_, n) =>
    archive.subarray(n * chunkBytes, (n + 1) * chunkBytes),
  );
  const entries: { read: number }[] = [];
  for await (const part of readTar(Readable.from(chunks))) {
    if (Buffer.isBuffer(part)) entries[entries.length - 1].read += part.length;
    else entries.push({ ...part, read: 0 });
  }
  return entries;
}

test("an archive reads as it was written, in pieces of any size", async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(file, { maxLength: 4 }),
      fc.integer({ min: 100, max: 3000 }),
      async (files, chunkBytes) => {
        const blocks = files.flatMap((one) => [
          encodeHeader({ ...one, type: "0" }),
          Buffer.alloc(one.size, 1),
          padding(one.size),
        ]);
        const entries = await read(Buffer.concat([...blocks, endOfArchive]), chunkBytes);
        expect(entries).toEqual(files.map((one) => ({ ...one, type: "0", read: one.size })));
      },
    ),
  );
});

test("an extended header of any content is read, or refused with the cause", async () => {
  const record = fc.array(fc.constantFrom("0", "9", "12", " ", "path", "size", "=", "\n", "-", "x"), { maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(file, record, async (one, words) => {
      const text = Buffer.from(words.join(""));
      const header = (type: string, size: number) => encodeHeader({ ...one, type, size });
      const archive = Buffer.concat([header("x", text.length), text, padding(text.length), header("5", 0)]);
      const outcome = await read(archive, 512).then(({ length }) => `${length}`, String);
      expect(outcome).toMatch(/^1$|its archive is damaged/);
    }),
  );
});
