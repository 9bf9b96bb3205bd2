import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { constants, mkdir, open, readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";

/** How long a transfer that broke off can be taken up again. */
const keptMs = 7 * 24 * 3_600_000;

export async function sha256OfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex");
}

/** Files on their way from another host, each named by the SHA-256 sum that it will have. */
export class Incoming {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** How much of the file is there. */
  async begin(sum: string): Promise<number> {
    await mkdir(this.#folder, 0o700).catch(() => {});
    for (const name of await readdir(this.#folder)) {
      const stats = await stat(join(this.#folder, name)).catch(() => undefined);
      if (name === sum && stats) return stats.size;
      if (stats && Date.now() - stats.mtimeMs > keptMs) await rm(join(this.#folder, name), { force: true });
    }
    return 0;
  }

  async write(sum: string, position: number, chunk: Uint8Array): Promise<void> {
    const file = await open(join(this.#folder, sum), constants.O_WRONLY | constants.O_CREAT, 0o600);
    await file.write(chunk, 0, chunk.length, position).finally(() => file.close());
  }

  /** Gives the path of the whole file, which has reached the disk. One that is damaged is removed. */
  async finish(sum: string): Promise<string> {
    const path = join(this.#folder, sum);
    if ((await sha256OfFile(path)) !== sum) {
      await rm(path);
      throw new Error("a layer arrived damaged");
    }
    const file = await open(path);
    await file.sync().finally(() => file.close());
    return path;
  }
}
