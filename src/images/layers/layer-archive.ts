/** Reads a layer as a registry has it: a tar archive, compressed with gzip. */

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import type { ReadEntry } from "tar";
import { errorCode, messageOf } from "../../data/errors.ts";
import type { ArchiveEntry, LayerPlan } from "./layer-plan.ts";

export interface Survey {
  entries: ArchiveEntry[];
  /** Of the archive without its compression. */
  digest: string;
  /** What it takes as a tree. */
  unpackedBytes: number;
}

const mostEntries = 2_000_000;
const [nameBytes, blockBytes, pageBytes] = [100, 512, 4096];
const kinds: Partial<Record<string, ArchiveEntry["kind"]>> = {
  Directory: "folder",
  SymbolicLink: "symlink",
  Link: "hardlink",
  CharacterDevice: "device",
  BlockDevice: "device",
};

export function uncompressed(file: string, signal: AbortSignal): AsyncIterable<Buffer> {
  return pipeline(createReadStream(file, { signal }), createGunzip({ chunkSize: 2 ** 18 }), () => {});
}

/** Gives each piece of the archive after `take` has seen what is in it. */
async function* parsed(file: string, signal: AbortSignal, take: (entry: ReadEntry) => void): AsyncGenerator<Buffer> {
  const { Parser } = await import("tar");
  const faults: string[] = [];
  let isEmpty = true;
  const parser = new Parser({ onReadEntry: take, onwarn: (_, message) => faults.push(message) });
  parser.on("error", (error) => faults.push(messageOf(error)));
  parser.on("ignoredEntry", ({ path, type }: ReadEntry) =>
    faults.push(`${JSON.stringify(path)} is of the kind ${type}`),
  );
  for await (const chunk of uncompressed(file, signal)) {
    isEmpty &&= chunk.every((byte) => byte === 0);
    parser.write(chunk);
    if (faults.length > 0) break;
    yield chunk;
  }
  parser.end();
  if (faults.length > 0 && !isEmpty) throw new Error(`its archive is damaged: ${faults[0]}`);
}

export async function surveyArchive(file: string, signal: AbortSignal): Promise<Survey> {
  const [hash, entries] = [createHash("sha256"), [] as ArchiveEntry[]];
  let unpackedBytes = 0;
  const take = (entry: ReadEntry): void => {
    const { path, type, linkpath: target, size, mode = 0, uid = 0, gid = 0 } = entry;
    const mtime = Math.floor((entry.mtime?.getTime() ?? 0) / 1000);
    entries.push({ path, kind: kinds[type] ?? "file", target, mode, uid, gid, mtime });
    unpackedBytes += Math.max(1, Math.ceil(size / pageBytes)) * pageBytes;
    entry.resume();
  };
  try {
    for await (const chunk of parsed(file, signal, take)) {
      if (entries.length > mostEntries) throw new Error(`it has more than ${mostEntries} entries`);
      hash.update(chunk);
    }
  } catch (error) {
    if (!errorCode(error)?.startsWith("Z_")) throw error;
    throw new Error(`it is truncated or damaged: ${messageOf(error)}`, { cause: error });
  }
  return { entries, unpackedBytes, digest: `sha256:${hash.digest("hex")}` };
}

/** The archive as planned: each path once, and with no symlink on its way. */
export async function* rewritten(file: string, plan: LayerPlan, signal: AbortSignal): AsyncGenerator<Buffer> {
  const { Header, Pax } = await import("tar");
  const output: Buffer[] = [];
  function begin(
    fields: Pick<ReadEntry, "path" | "type" | "linkpath" | "size" | "mode" | "uid" | "gid" | "mtime">,
  ): void {
    const header = new Header(fields);
    // A name that just fills its field is put in the folder `.`, which mksquashfs refuses.
    if (header.encode() || Buffer.byteLength(fields.path) === nameBytes) output.push(new Pax(fields).encode());
    output.push(header.block as Buffer);
  }
  let index = 0;
  const take = (entry: ReadEntry): void => {
    const [path, ...links] = plan.paths[index++] ?? [];
    if (path === undefined) return entry.resume();
    const { type, linkpath, size, mode, uid, gid, mtime } = entry;
    begin({ path, type, linkpath, size, mode, uid, gid, mtime });
    entry.on("data", (chunk) => void output.push(chunk));
    entry.on("end", () => {
      output.push(Buffer.alloc(-size & (blockBytes - 1)));
      for (const link of links) begin({ path: link, type: "Link", linkpath: path, size: 0, mode, uid, gid, mtime });
    });
  };
  for await (const _ of parsed(file, signal, take)) yield* output.splice(0);
  yield* [...output, Buffer.alloc(2 * blockBytes)];
}
