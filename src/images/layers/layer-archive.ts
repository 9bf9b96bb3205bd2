/** Reads a layer as a registry has it: a tar archive, compressed with gzip. */

import { createHash, type Hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { errorCode, messageOf } from "../../data/errors.ts";
import { quote, type ArchiveEntry, type LayerPlan } from "./layer-plan.ts";
import { encodeHeader, endOfArchive, padding, readTar } from "./tar.ts";

export interface Survey {
  entries: ArchiveEntry[];
  /** Of the archive without its compression. */
  digest: string;
  /** What it takes as a tree. */
  unpackedBytes: number;
}

const mostEntries = 2_000_000;
const [pageBytes, chunkBytes] = [4096, 2 ** 18];
/** By tar's letters. A FIFO is stored as a file is. */
const kinds: Partial<Record<string, ArchiveEntry["kind"]>> = {
  0: "file",
  1: "hardlink",
  2: "symlink",
  3: "device",
  4: "device",
  5: "folder",
  6: "file",
};

async function* uncompressed(file: string, signal: AbortSignal, hash?: Hash): AsyncGenerator<Buffer> {
  try {
    const chunks = pipeline(createReadStream(file, { signal }), createGunzip({ chunkSize: chunkBytes }), () => {});
    for await (const chunk of chunks as AsyncIterable<Buffer>) {
      hash?.update(chunk);
      yield chunk;
    }
  } catch (error) {
    if (!errorCode(error)?.startsWith("Z_")) throw error;
    throw new Error(`it is truncated or damaged: ${messageOf(error)}`, { cause: error });
  }
}

export async function surveyArchive(file: string, signal: AbortSignal): Promise<Survey> {
  const [hash, entries] = [createHash("sha256"), [] as ArchiveEntry[]];
  let unpackedBytes = 0;
  for await (const part of readTar(uncompressed(file, signal, hash))) {
    if (Buffer.isBuffer(part)) continue;
    const kind = kinds[part.type];
    if (!kind) throw new Error(`${quote(part.path)} is a sparse file, or of another kind that is not supported`);
    if (entries.push({ ...part, kind }) > mostEntries) throw new Error(`it has more than ${mostEntries} entries`);
    unpackedBytes += Math.max(1, Math.ceil(part.size / pageBytes)) * pageBytes;
  }
  return { entries, unpackedBytes, digest: `sha256:${hash.digest("hex")}` };
}

/** The archive as planned, in the one form that mksquashfs reads rightly: each path once, plain, and with no symlink on its way. */
export async function* rewritten(file: string, plan: LayerPlan, signal: AbortSignal): AsyncGenerator<Buffer> {
  /** What follows the content of the entry that is being passed on. */
  let after: Buffer[] | undefined;
  let index = 0;
  for await (const part of readTar(uncompressed(file, signal))) {
    if (Buffer.isBuffer(part)) {
      if (after) yield part;
      continue;
    }
    const [path, ...links] = plan.paths[index++] ?? [];
    yield Buffer.concat([...(after ?? []), ...(path === undefined ? [] : [encodeHeader({ ...part, path })])]);
    const link = (name: string): Buffer =>
      encodeHeader({ ...part, path: name, type: "1", target: path ?? "", size: 0 });
    after = path === undefined ? undefined : [padding(part.size), ...links.map(link)];
  }
  yield Buffer.concat([...(after ?? []), endOfArchive]);
}
