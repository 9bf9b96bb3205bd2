/**
 * A stored layer is one file: a SquashFS of what it adds, then its index as compressed JSON, then the length of that
 * in four bytes.
 */

import { open } from "node:fs/promises";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { runToEnd } from "../../host/run-to-end.ts";
import { rewritten } from "./layer-archive.ts";
import type { LayerIndex, LayerPlan } from "./layer-plan.ts";

const packing =
  `-tar -quiet -no-progress -no-xattrs -numeric-owner -exit-on-error -mem 128M -comp zstd -Xcompression-level 1
  -default-mode 755 -default-uid 0 -default-gid 0 -root-mode 755 -root-uid 0 -root-gid 0`.split(/\s+/);
const lengthBytes = 4;

export async function writeLayerFile(
  file: string,
  { archive, plan }: { archive: string; plan: LayerPlan },
  { mksquashfs, signal }: { mksquashfs: string; signal: AbortSignal },
): Promise<void> {
  const { entries, removed, emptied } = plan;
  await runToEnd([mksquashfs, "-", file, ...packing], { input: rewritten(archive, plan, signal), signal });
  const index = await promisify(gzip)(JSON.stringify({ entries, removed, emptied } satisfies LayerIndex));
  const length = Buffer.alloc(lengthBytes);
  length.writeUInt32LE(index.length);
  const handle = await open(file, "a");
  try {
    await handle.appendFile(Buffer.concat([index, length]));
    await handle.sync();
  } finally {
    await handle.close();
  }
}

export async function readLayerIndex(file: string): Promise<LayerIndex> {
  const handle = await open(file);
  try {
    const end = (await handle.stat()).size - lengthBytes;
    const length = (await handle.read(Buffer.alloc(lengthBytes), 0, lengthBytes, end)).buffer.readUInt32LE();
    const { buffer } = await handle.read(Buffer.alloc(length), 0, length, end - length);
    return JSON.parse((await promisify(gunzip)(buffer)).toString()) as LayerIndex;
  } finally {
    await handle.close();
  }
}
