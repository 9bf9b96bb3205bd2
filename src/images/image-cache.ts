import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, renameSync, statSync, utimes } from "node:fs";
import { dirname, join } from "node:path";
import { ignoringErrors, messageOf } from "../data/errors.ts";
import { makeFolder, readReplaceable, writeFileAtomic } from "../host/files.ts";
import type { ImageContent } from "../host/image-content.ts";
import { removeTree } from "../host/remove-tree.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Login } from "./credentials.ts";
import { admits, sha256 } from "./image-record.ts";
import type { ImageRecord, LayerRecord, StagedImage, StagedLayer } from "./image-record.ts";
import { moveOver } from "./layers/flatten.ts";
import type { MaskFile } from "./layers/mask.ts";
import { isUnbroken, sealOf } from "./layers/seal.ts";
import type { Reference } from "./reference.ts";

type ImageFile = ImageRecord & { version: 1 };
type ReferencesFile = { version: 1; references: Record<string, string> };

/** Which images pods use. */
export interface Use {
  ids: ReadonlySet<string>;
  /** Those that a pod needs as one tree. */
  flat: ReadonlySet<string>;
}

const mostPullers = 100;

/** The images on disk, their layers, and the names that they go by. An image exists once its record does. */
export class ImageCache {
  readonly #folder: string;
  readonly #log: Logger;
  readonly #keepsTrees: boolean;
  /** By id, the least recently used first. */
  readonly #images = new Map<string, ImageRecord>();
  /** From a reference's name to an id. */
  readonly #references: Map<string, string>;
  /** The layers that pulls count on. */
  readonly #lent = new Set<ReadonlyMap<string, LayerRecord>>();
  #mayHaveStrayLayers = true;

  /** With `keepsTrees`, containers run on this host, and unpack the layers here. */
  constructor(folder: string, log: Logger, keepsTrees = false) {
    this.#folder = folder;
    this.#log = log;
    this.#keepsTrees = keepsTrees;
    for (const name of ["images", "layers", "work"]) makeFolder(dirname(folder), join(folder, name), 0o700);
    const found = this.#list("images").flatMap((name) => {
      const path = join(folder, "images", name, "image.json");
      const record = readReplaceable<ImageFile>(path, 1);
      // Containers may be running on it, so it stays, and the next pull of it mends the record.
      if (!record && existsSync(path))
        log.warn({ path }, "An image's record is damaged; delete its folder unless a pod uses it");
      else if (!record) renameSync(join(folder, "images", name), this.workFolder());
      return record ? [{ record, used: statSync(path).mtimeMs }] : [];
    });
    for (const { record } of found.sort((a, b) => a.used - b.used)) this.#images.set(record.id, record);
    const references = readReplaceable<ReferencesFile>(join(folder, "references.json"), 1)?.references ?? {};
    this.#references = new Map(Object.entries(references).filter(([, id]) => this.#images.has(id)));
    for (const name of readdirSync(join(folder, "work"))) void this.discard(join(folder, "work", name));
  }

  /** A new name for what is not yet, or no longer, an image. What is left there goes at the next start. */
  workFolder(): string {
    return join(this.#folder, "work", randomUUID());
  }

  /** Makes one, and any folder of the cache that a purge has taken. The cache's own may be on a file system that is away. */
  makeWorkFolder(): string {
    const folder = this.workFolder();
    makeFolder(this.#folder, folder, 0o700);
    return folder;
  }

  async discard(workFolder: string): Promise<void> {
    await removeTree(workFolder).catch((error: unknown) => {
      this.#log.warn({ folder: workFolder, error: messageOf(error) }, "Cannot remove the remains of an image");
    });
  }

  /** Not one that has lost a file, as to a purge of old files. The next pull mends that. */
  get(id: string): ImageRecord | undefined {
    const image = this.#images.get(id);
    const isWhole = ({ layers }: ImageRecord): boolean =>
      layers
        ? existsSync(this.#pathIn(id, "mask.json")) && layers.every((layer) => this.#holds(layer))
        : existsSync(this.#pathIn(id, "rootfs"));
    return image && (isWhole(image) || this.#isAway()) ? image : undefined;
  }

  find({ name }: Reference): ImageRecord | undefined {
    return this.get(this.#references.get(name) ?? name);
  }

  fileOf(layer: string): string {
    return join(this.#folder, "layers", layer);
  }

  hasLayer(name: string): boolean {
    return this.#layers().some((layer) => layer.name === name && this.#holds(layer));
  }

  /** With `flat`, it also has the image's tree if that is there and whole. */
  contentOf({ id, layers, bytes, seal = [] }: ImageRecord, flat = false): ImageContent {
    const rootfs = this.#pathIn(id, "rootfs");
    if (!layers) return { rootfs };
    // An overlay refuses a layer twice, and the upper one hides the lower.
    const distinct = layers.filter(({ name }, index) => layers.findLastIndex((other) => other.name === name) === index);
    return {
      layers: distinct.map(({ name, offset }) => ({
        file: this.fileOf(name),
        offset,
        trees: this.#keepsTrees ? join(this.#folder, "trees", name) : undefined,
      })),
      mask: this.#pathIn(id, "mask.json"),
      rootfs: flat && bytes > 0 && existsSync(rootfs) && isUnbroken(rootfs, seal) ? rootfs : undefined,
    };
  }

  /** Gives `work` the layers of the images that this login may have, by their blobs, and keeps them meanwhile. */
  async lend<T>(
    blobs: readonly string[],
    login: Login | undefined,
    work: (layers: ReadonlyMap<string, StagedLayer>) => Promise<T>,
  ): Promise<T> {
    const layers = [...this.#images.values()]
      .filter((image) => admits(image, login ? [login] : []))
      .flatMap((image) => image.layers ?? [])
      .filter((layer) => blobs.includes(layer.blob) && this.#holds(layer));
    const lent = new Map(layers.map((layer) => [layer.blob, { ...layer, file: this.fileOf(layer.name) }]));
    this.#lent.add(lent);
    return work(lent).finally(() => this.#lent.delete(lent));
  }

  /** Moves an image in. One that was there keeps its tree and its logins. */
  add(id: string, staged: StagedImage, downloadBytes: number): void {
    this.#mayHaveStrayLayers = true;
    makeFolder(this.#folder, join(this.#folder, "layers"), 0o700);
    const stored = [...this.#images.values()].flatMap((image) => image.layers ?? []);
    const layers = staged.layers.map(({ file, ...layer }) => {
      const same = stored.find((other) => other.name === layer.name && this.#holds(other));
      if (same) return { ...same, blob: layer.blob };
      renameSync(file, this.fileOf(layer.name));
      stored.push(layer);
      return layer;
    });
    makeFolder(this.#folder, this.#pathIn(id), 0o700);
    writeFileAtomic(
      this.#pathIn(id, "mask.json"),
      JSON.stringify({ version: 1, mask: staged.mask } satisfies MaskFile),
    );
    const { pulledBy = [], seal, bytes = Number(existsSync(this.#pathIn(id, "rootfs"))) } = this.#images.get(id) ?? {};
    this.#record({ id, config: staged.config, layers, bytes, seal, downloadBytes, pulledBy });
  }

  /** Moves in the image as one tree. That mends a damaged one, also for the pods that have it mounted. */
  async addTree(id: string, tree: string): Promise<void> {
    const rootfs = this.#pathIn(id, "rootfs");
    await moveOver(Buffer.from(tree), Buffer.from(rootfs));
    const seal = await sealOf(rootfs);
    const image = this.#require(id);
    this.#record({ ...image, seal, bytes: (image.layers ?? []).reduce((sum, layer) => sum + layer.unpackedBytes, 1) });
  }

  /** Records that the registry has just given this image to these pullers for this reference. */
  confirm(id: string, { name }: Reference, pullers: readonly string[]): ImageRecord {
    const image = this.#require(id);
    const added = admits(image, []) ? [] : pullers.filter((puller) => !image.pulledBy.includes(puller));
    if (added.length > 0) this.#record({ ...image, pulledBy: [...image.pulledBy, ...added].slice(-mostPullers) });
    if ((this.#references.get(name) ?? name) !== id) {
      const file: ReferencesFile = { version: 1, references: { ...Object.fromEntries(this.#references), [name]: id } };
      writeFileAtomic(join(this.#folder, "references.json"), JSON.stringify(file));
      this.#references.set(name, id);
    }
    this.touch(id);
    return this.#require(id);
  }

  touch(id: string): void {
    const image = this.#images.get(id);
    if (!image) return;
    this.#images.delete(id);
    this.#images.set(id, image);
    // Should this fail, only the order of eviction after a restart suffers.
    utimes(this.#pathIn(id, "image.json"), new Date(), new Date(), () => {});
  }

  /**
   * Removes the trees that no pod needs, and then the least recently used images that are not in use, until the rest
   * fit. Chooses before it first waits.
   */
  async shrink(maxBytes: number, { ids, flat }: Use): Promise<void> {
    if (this.#isAway()) return;
    const removals: Promise<void>[] = [];
    for (const image of this.#images.values()) {
      if (!image.layers || image.bytes === 0 || flat.has(image.id)) continue;
      removals.push(this.#drop(this.#pathIn(image.id, "rootfs")));
      this.#images.set(image.id, { ...image, bytes: 0, seal: undefined });
    }
    for (const { id } of this.#images.values()) {
      if (this.#bytes() <= maxBytes) break;
      if (ids.has(id)) continue;
      this.#log.info({ image: id }, "Evicting an image");
      this.#images.delete(id);
      for (const [name, target] of this.#references) if (target === id) this.#references.delete(name);
      removals.push(this.#drop(this.#pathIn(id)));
      this.#mayHaveStrayLayers = true;
    }
    // An image whose record is lost may have any layer.
    if (this.#mayHaveStrayLayers && [...ids].every((id) => this.#images.has(id))) removals.push(...this.#sweep());
    await Promise.all(removals);
  }

  #sweep(): Promise<void>[] {
    const lent = [...this.#lent].flatMap((layers) => [...layers.values()]);
    this.#mayHaveStrayLayers = lent.length > 0;
    const kept = new Set([...this.#layers(), ...lent].map(({ name }) => name));
    return ["layers", "trees"].flatMap((kind) =>
      this.#list(kind).flatMap((name) => (kept.has(name) ? [] : this.#drop(join(this.#folder, kind, name)))),
    );
  }

  #layers(): LayerRecord[] {
    const all = [...this.#images.values()].flatMap((image) => image.layers ?? []);
    return [...new Map(all.map((layer) => [layer.name, layer])).values()];
  }

  #bytes(): number {
    const layers = this.#layers().map(({ bytes, unpackedBytes }) => bytes + (this.#keepsTrees ? unpackedBytes : 0));
    return [...layers, ...[...this.#images.values()].map(({ bytes }) => bytes)].reduce((sum, bytes) => sum + bytes, 0);
  }

  /** It is out of its place before this first waits. */
  async #drop(path: string): Promise<void> {
    if (!existsSync(path)) return;
    const doomed = this.workFolder();
    try {
      makeFolder(this.#folder, dirname(doomed), 0o700);
      renameSync(path, doomed);
    } catch (error) {
      this.#log.warn({ path, error: messageOf(error) }, "Cannot remove a part of an image");
    }
    await this.discard(doomed);
  }

  /** A shared file system may show entries of its own, such as `.snapshot`. */
  #list(kind: string): string[] {
    return (ignoringErrors(() => readdirSync(join(this.#folder, kind))) ?? []).filter((name) =>
      /^[a-f0-9]{32,}$/.test(name),
    );
  }

  #holds({ name, bytes }: LayerRecord): boolean {
    return ignoringErrors(() => statSync(this.fileOf(name)).size) === bytes;
  }

  /** As when its file system is not mounted. No image has gone then. */
  #isAway(): boolean {
    return !existsSync(this.#folder);
  }

  #require(id: string): ImageRecord {
    const image = this.#images.get(id);
    if (!image) throw new Error("it was evicted meanwhile");
    return image;
  }

  #record(image: ImageRecord): void {
    writeFileAtomic(this.#pathIn(image.id, "image.json"), JSON.stringify({ version: 1, ...image } satisfies ImageFile));
    this.#images.set(image.id, image);
  }

  #pathIn(id: string, name = ""): string {
    return join(this.#folder, "images", sha256(id).slice(0, 32), name);
  }
}
