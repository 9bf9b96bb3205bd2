import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync, statSync, utimes } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../data/errors.ts";
import { makeFolder, readReplaceable, writeFileAtomic } from "../host/files.ts";
import { removeTree } from "../host/remove-tree.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Login } from "./credentials.ts";
import type { ImageConfig } from "./layout.ts";
import type { Reference } from "./reference.ts";

export interface ImageRecord {
  /** `repository@digest`. */
  id: string;
  config: ImageConfig;
  /** On disk. */
  bytes: number;
  downloadBytes: number;
  /** Whom the registry has let pull it: hashes of logins, or `anyone`. */
  pulledBy: string[];
}

export interface CachedImage extends ImageRecord {
  rootfs: string;
}

type ImageFile = ImageRecord & { version: 1 };
type ReferencesFile = { version: 1; references: Record<string, string> };

const anyone = "anyone";
const mostPullers = 100;

function pullerOf(id: string, login: Login | undefined): string {
  return login ? sha256(JSON.stringify([id, login.username, login.password])) : anyone;
}

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** Whether a pod with these logins may have the image without asking the registry. */
export function admits({ id, pulledBy }: ImageRecord, logins: readonly Login[]): boolean {
  return [undefined, ...logins].some((login) => pulledBy.includes(pullerOf(id, login)));
}

function writeRecord(folder: string, { id, config, bytes, downloadBytes, pulledBy }: ImageRecord): void {
  const file: ImageFile = { version: 1, id, config, bytes, downloadBytes, pulledBy };
  writeFileAtomic(join(folder, "image.json"), JSON.stringify(file));
}

/** The unpacked images on disk, and the names that they go by. An image's folder appears and goes in one rename. */
export class ImageCache {
  readonly #folder: string;
  readonly #log: Logger;
  /** By id, the least recently used first. */
  readonly #images = new Map<string, CachedImage>();
  /** From a reference's name to an id. */
  readonly #references: Map<string, string>;

  constructor(folder: string, log: Logger) {
    this.#folder = folder;
    this.#log = log;
    for (const name of ["images", "work"]) makeFolder(dirname(folder), join(folder, name), 0o700);
    // A shared file system may show entries of its own, such as `.snapshot`.
    const names = readdirSync(join(folder, "images")).filter((name) => /^[a-f0-9]{32}$/.test(name));
    const found = names.flatMap((name) => {
      const path = join(folder, "images", name, "image.json");
      const record = readReplaceable<ImageFile>(path, 1);
      // Containers may be running on it, so it stays, and the next pull of it mends the record.
      if (!record && existsSync(path))
        log.warn({ path }, "An image's record is damaged; delete its folder unless a pod uses it");
      else if (!record) renameSync(join(folder, "images", name), this.workFolder());
      return record ? [{ record, used: statSync(path).mtimeMs }] : [];
    });
    for (const { record } of found.sort((a, b) => a.used - b.used)) this.#remember(record);
    const references = readReplaceable<ReferencesFile>(join(folder, "references.json"), 1)?.references ?? {};
    this.#references = new Map(Object.entries(references).filter(([, id]) => this.#images.has(id)));
    for (const name of readdirSync(join(folder, "work"))) void this.discard(join(folder, "work", name));
  }

  /** A new name for what is not yet, or no longer, an image. What is left there goes at the next start. */
  workFolder(): string {
    return join(this.#folder, "work", randomUUID());
  }

  async discard(workFolder: string): Promise<void> {
    await removeTree(workFolder).catch((error: unknown) => {
      this.#log.warn({ folder: workFolder, error: messageOf(error) }, "Cannot remove the remains of an image");
    });
  }

  get(id: string): CachedImage | undefined {
    const image = this.#images.get(id);
    if (!image || existsSync(image.rootfs) || this.#isAway()) return image;
    // The operator has removed it.
    void this.#remove(id);
    return undefined;
  }

  find({ name }: Reference): CachedImage | undefined {
    return this.get(this.#references.get(name) ?? name);
  }

  /** Moves an unpacked image in, unless another pull has brought it meanwhile. */
  add(record: ImageRecord, rootfs: string): CachedImage {
    const present = this.get(record.id);
    if (present) return present;
    if (existsSync(join(this.#folderOf(record.id), "rootfs"))) {
      writeRecord(this.#folderOf(record.id), record);
      return this.#remember(record);
    }
    const staged = this.workFolder();
    mkdirSync(staged, { mode: 0o700 });
    writeRecord(staged, record);
    renameSync(rootfs, join(staged, "rootfs"));
    renameSync(staged, this.#folderOf(record.id));
    return this.#remember(record);
  }

  /** Records that the registry has just given this image to this login for this reference. */
  confirm(id: string, { name }: Reference, login: Login | undefined): CachedImage {
    let image = this.#images.get(id);
    if (!image) throw new Error("it was evicted meanwhile");
    if (!admits(image, login ? [login] : [])) {
      const record = { ...image, pulledBy: [...image.pulledBy, pullerOf(id, login)].slice(-mostPullers) };
      writeRecord(this.#folderOf(id), record);
      image = this.#remember(record);
    }
    if ((this.#references.get(name) ?? name) !== id) {
      const file: ReferencesFile = { version: 1, references: { ...Object.fromEntries(this.#references), [name]: id } };
      writeFileAtomic(join(this.#folder, "references.json"), JSON.stringify(file));
      this.#references.set(name, id);
    }
    this.touch(id);
    return image;
  }

  touch(id: string): void {
    const image = this.#images.get(id);
    if (!image) return;
    this.#images.delete(id);
    this.#images.set(id, image);
    // Should this fail, only the order of eviction after a restart suffers.
    utimes(join(this.#folderOf(id), "image.json"), new Date(), new Date(), () => {});
  }

  /** Removes the least recently used images that are not in use, until the rest fit. Chooses before it first waits. */
  async shrink(maxBytes: number, inUse: () => ReadonlySet<string>): Promise<void> {
    let excess = [...this.#images.values()].reduce((sum, { bytes }) => sum + bytes, 0) - maxBytes;
    if (excess <= 0 || this.#isAway()) return;
    const kept = inUse();
    const removals: Promise<void>[] = [];
    for (const { id, bytes } of this.#images.values()) {
      if (excess <= 0 || kept.has(id)) continue;
      this.#log.info({ image: id, bytes }, "Evicting an image");
      removals.push(this.#remove(id));
      excess -= bytes;
    }
    await Promise.all(removals);
  }

  async #remove(id: string): Promise<void> {
    this.#images.delete(id);
    for (const [name, target] of this.#references) if (target === id) this.#references.delete(name);
    const doomed = this.workFolder();
    try {
      if (existsSync(this.#folderOf(id))) renameSync(this.#folderOf(id), doomed);
    } catch (error) {
      this.#log.warn({ image: id, error: messageOf(error) }, "Cannot remove an image");
    }
    await this.discard(doomed);
  }

  /** As when its file system is not mounted. No image has gone then. */
  #isAway(): boolean {
    return !existsSync(join(this.#folder, "images"));
  }

  #remember(record: ImageRecord): CachedImage {
    const image = { ...record, rootfs: join(this.#folderOf(record.id), "rootfs") };
    this.#images.set(record.id, image);
    return image;
  }

  #folderOf(id: string): string {
    return join(this.#folder, "images", sha256(id).slice(0, 32));
  }
}
