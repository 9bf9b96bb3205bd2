/** Apptainer's image file. The offsets are those of the format's header, and of its descriptors. */

import { open } from "node:fs/promises";
import { parseSettings, type ImageConfig } from "./registry/manifest.ts";

/** How Apptainer runs its own images. Without the variable, a run script would evaluate its arguments. */
export const apptainerConfig: ImageConfig = {
  Entrypoint: ["/.singularity.d/runscript"],
  Env: ["SINGULARITY_NO_EVAL=1"],
  HasEnvScripts: true,
};

const [headerBytes, descriptorBytes, mostDescriptors] = [128, 585, 1024];
const [partition, primarySystem, squashfs, encrypted] = [0x4004, 2, 1, 5];
const [ofDocker, largestConfig] = ["oci-config.json\0", 2 ** 20];
const architectures: Partial<Record<string, string>> = { "01": "ia32", "02": "x64", "04": "arm64" };

/** `offset` is where the root file system begins. It also takes a bare SquashFS, and throws with the cause for any other file. */
export async function readSif(file: string): Promise<{ offset: number; config: ImageConfig }> {
  const handle = await open(file);
  try {
    const { size } = await handle.stat();
    const read = async (at: number, length: number): Promise<Buffer> =>
      (await handle.read(Buffer.alloc(length), 0, length, Math.max(0, Math.min(at, size)))).buffer;
    const header = await read(0, headerBytes);
    if (header.toString("latin1", 0, 4) === "hsqs") return { offset: 0, config: apptainerConfig };
    if (header.toString("latin1", 32, 41) !== "SIF_MAGIC") throw new Error("it is not a SIF file");
    const count = Math.min(header.readUInt32LE(88), mostDescriptors);
    const table = await read(Number(header.readBigInt64LE(96)), count * descriptorBytes);
    const entries = Array.from({ length: count }, (_, index) => table.subarray(index * descriptorBytes));
    const root = entries.find(
      (entry) => entry.readInt32LE(0) === partition && entry[4] === 1 && entry.readInt32LE(205) === primarySystem,
    );
    if (!root) throw new Error("it has no root file system, as with the OCI-SIF files of SingularityCE");
    const [type, architecture] = [root.readInt32LE(201), architectures[root.toString("latin1", 209, 211)]];
    if (type !== squashfs) throw new Error(`its root is ${type === encrypted ? "encrypted" : "not a SquashFS"}`);
    if (architecture !== process.arch && !(architecture === "ia32" && process.arch === "x64"))
      throw new Error(`it is not built for this host's processor, ${process.arch}`);
    const offset = Number(root.readBigInt64LE(17));
    if (offset < 0 || offset + Number(root.readBigInt64LE(25)) > size) throw new Error("it is truncated");
    // One that was made from a Docker image keeps its configuration. The run script and the variables have the rest of it.
    const kept = entries.find(
      (entry) => entry[4] === 1 && entry.toString("latin1", 73, 73 + ofDocker.length) === ofDocker,
    );
    const text = kept && (await read(Number(kept.readBigInt64LE(17)), Math.min(kept.readUInt32LE(25), largestConfig)));
    const { WorkingDir, StopSignal, Volumes } = parseSettings(text?.toString() ?? "");
    return { offset, config: { ...apptainerConfig, WorkingDir, StopSignal, Volumes } };
  } finally {
    await handle.close();
  }
}
