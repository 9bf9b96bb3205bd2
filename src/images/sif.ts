/** Apptainer's image file. The offsets are those of the format's header, and of its descriptors. */

import { open } from "node:fs/promises";
import type { ImageConfig } from "./registry/manifest.ts";

/** How Apptainer runs its own images. Without the variable, a run script would evaluate its arguments. */
export const apptainerConfig: ImageConfig = {
  Entrypoint: ["/.singularity.d/runscript"],
  Env: ["SINGULARITY_NO_EVAL=1"],
  HasEnvScripts: true,
};

const [headerBytes, descriptorBytes, mostDescriptors] = [128, 585, 1024];
const [partition, primarySystem, squashfs, encrypted] = [0x4004, 2, 1, 5];
const architectures: Partial<Record<string, string>> = { "01": "ia32", "02": "x64", "04": "arm64" };

/** Where the root file system begins in a SIF file, or in a bare SquashFS. Throws with the cause for any other file. */
export async function squashfsOffset(file: string): Promise<number> {
  const handle = await open(file);
  try {
    const { size } = await handle.stat();
    const read = async (at: number, length: number): Promise<Buffer> =>
      (await handle.read(Buffer.alloc(length), 0, length, Math.max(0, Math.min(at, size)))).buffer;
    const header = await read(0, headerBytes);
    if (header.toString("latin1", 0, 4) === "hsqs") return 0;
    if (header.toString("latin1", 32, 41) !== "SIF_MAGIC") throw new Error("it is not a SIF file");
    const count = Math.min(header.readUInt32LE(88), mostDescriptors);
    const table = await read(Number(header.readBigInt64LE(96)), count * descriptorBytes);
    const root = Array.from({ length: count }, (_, index) => table.subarray(index * descriptorBytes)).find(
      (entry) => entry.readInt32LE(0) === partition && entry[4] === 1 && entry.readInt32LE(205) === primarySystem,
    );
    if (!root) throw new Error("it has no root file system, as with the OCI-SIF files of SingularityCE");
    const [type, architecture] = [root.readInt32LE(201), architectures[root.toString("latin1", 209, 211)]];
    if (type !== squashfs) throw new Error(`its root is ${type === encrypted ? "encrypted" : "not a SquashFS"}`);
    if (architecture !== process.arch && !(architecture === "ia32" && process.arch === "x64"))
      throw new Error(`it is not built for this host's processor, ${process.arch}`);
    const offset = Number(root.readBigInt64LE(17));
    if (offset < 0 || offset + Number(root.readBigInt64LE(25)) > size) throw new Error("it is truncated");
    return offset;
  } finally {
    await handle.close();
  }
}
