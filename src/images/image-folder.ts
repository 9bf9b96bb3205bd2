import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { ignoringErrors } from "../data/errors.ts";
import { obtain } from "../data/obtain.ts";
import { findHelper } from "../host/helpers/find.ts";
import type { ImageContent } from "../host/image-content.ts";
import { runToEnd } from "../host/run-to-end.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Login } from "./credentials.ts";
import { ImageCache } from "./image-cache.ts";
import { openImageFile } from "./image-file.ts";
import { admits, type ImageRecord, type LayerRecord, type StagedImage } from "./image-record.ts";
import { Incoming } from "./incoming.ts";
import { flatten } from "./layers/flatten.ts";
import type { MaskFile } from "./layers/mask.ts";
import { Pins } from "./pins.ts";
import { pullImage, type Source } from "./pull-image.ts";
import { PullQueue } from "./pull-queue.ts";
import type { Reference } from "./reference.ts";

export interface ImageFolderOptions {
  /** One process at a time may use it, and any host may read the images in it. */
  folder: string;
  /** Containers run on this host, and keep the layers unpacked in the folder. */
  keepsTrees?: boolean;
  maxBytes: number;
  parallelPulls?: number;
  pullDeadlineMs?: number;
}

export interface ImageUser {
  uid: string;
  container: string;
  /** It needs the image as one tree. */
  flat?: boolean;
}

export interface CachedImage extends Pick<ImageRecord, "id" | "config" | "downloadBytes"> {
  content: ImageContent;
}

/** What another cache needs to take an image, beside the files of its layers. */
export type PortableImage = StagedImage & Pick<ImageRecord, "id" | "downloadBytes" | "pulledBy">;

/** An `ImageFolder`, in this process or at a site. */
export type Images = Pick<ImageFolder, keyof ImageFolder>;

/** All that must happen beside the images' files. An image is found and pinned in one step, so no eviction comes between. */
export class ImageFolder {
  readonly #options: ImageFolderOptions;
  readonly #signal: AbortSignal;
  readonly #cache: ImageCache;
  readonly #pins: Pins;
  readonly #incoming: Incoming;
  readonly #queue: PullQueue;
  readonly #programs = new Map<string, string>();
  /** By id. */
  readonly #flattening = new Map<string, Promise<void>>();

  constructor(options: ImageFolderOptions, { log, signal }: { log: Logger; signal: AbortSignal }) {
    this.#options = options;
    this.#signal = signal;
    const folder = resolve(options.folder);
    this.#cache = new ImageCache(folder, log, options.keepsTrees);
    this.#pins = new Pins(join(folder, "pins"));
    this.#incoming = new Incoming(join(folder, "incoming"));
    this.#queue = new PullQueue({
      parallel: options.parallelPulls ?? 4,
      deadlineMs: options.pullDeadlineMs ?? 3_600_000,
      signal,
      pull: (source, pulling) => this.#download(source, pulling),
    });
  }

  /** The image that the container was given by this name. */
  async pinned({ uid, container, flat }: ImageUser, { name }: Reference): Promise<CachedImage | undefined> {
    const image = this.#cache.get(this.#pins.get(uid, container, name) ?? "");
    return image && this.#given(image, flat);
  }

  async has(reference: Reference): Promise<boolean> {
    return this.#cache.find(reference) !== undefined;
  }

  /**
   * Gives the container an image that is in the cache, if these logins may have it. One that 0.1.0 pulled has lost
   * its owners, and counts only as a `lastResort`.
   */
  async pinPresent(
    user: ImageUser,
    reference: Reference,
    logins: readonly Login[],
    lastResort: boolean,
  ): Promise<CachedImage | undefined> {
    const image = this.#cache.find(reference);
    return image && (image.layers || lastResort) && admits(image, logins)
      ? this.#pin(user, reference, image)
      : undefined;
  }

  /** `pinned`, or else `pinPresent` without logins, in one call. */
  async pinnedOrPresent(
    user: ImageUser,
    reference: Reference,
    pullPolicy: string | undefined,
  ): Promise<{ pinned?: CachedImage; present?: CachedImage }> {
    const pinned = await this.pinned(user, reference);
    if (pinned || pullPolicy === "Always") return { pinned };
    return { present: await this.pinPresent(user, reference, [], pullPolicy === "Never") };
  }

  /** Throws with the cause unless the path is an image that pods may use. */
  async openFile(path: string, imagePaths: readonly string[]): Promise<CachedImage> {
    const { content, ...image } = await openImageFile(path, imagePaths);
    return { ...image, downloadBytes: 0, content: this.#withPrograms(content) };
  }

  /** Gives a pinned image as one tree. */
  async flatten(id: string): Promise<CachedImage> {
    await obtain(this.#flattening, id, () => this.#flatten(id).finally(() => this.#flattening.delete(id)));
    return this.#given(this.#whole(id), true);
  }

  /**
   * Gives the container the image that the registry has. A pull that began earlier may have missed a push that the pod's
   * author saw, so with `mustBeFresh` it does not count.
   */
  async pull(
    user: ImageUser,
    source: Source,
    mustBeFresh: boolean,
    signal: AbortSignal,
  ): Promise<{ image: CachedImage; queuedMs: number }> {
    const askedAt = performance.now();
    const joined = await this.#queue.pull(source, signal);
    const { image } = mustBeFresh && joined.startedAt < askedAt ? await this.#queue.pull(source, signal) : joined;
    signal.throwIfAborted();
    return { image: this.#pin(user, source.reference, image), queuedMs: Math.max(0, joined.startedAt - askedAt) };
  }

  /** Of a pinned image. */
  async portable(id: string): Promise<PortableImage> {
    const image = this.#whole(id);
    const { config, downloadBytes, pulledBy, layers = [] } = image;
    const { mask } = JSON.parse(await readFile(this.#cache.contentOf(image).mask ?? "", "utf8")) as MaskFile;
    const staged = layers.map((layer) => ({ ...layer, file: this.#cache.fileOf(layer.name) }));
    return { id, config, downloadBytes, pulledBy, mask, layers: staged };
  }

  /** The names of those that must be sent before `takeImage`. */
  async lackingLayers(layers: readonly LayerRecord[]): Promise<string[]> {
    return [...new Set(layers.map(({ name }) => name))].filter((name) => !this.#cache.hasLayer(name));
  }

  /** Gives how many bytes of the file with this SHA-256 sum have come before. */
  beginLayer(sum: string): Promise<number> {
    return this.#incoming.begin(sum);
  }

  receiveLayer(sum: string, position: number, chunk: Uint8Array): Promise<void> {
    return this.#incoming.write(sum, position, chunk);
  }

  /** `sums` has the layers that were sent, by name. */
  async takeImage(image: PortableImage, sums: Record<string, string>): Promise<void> {
    const files = new Map<string, string>();
    for (const [name, sum] of Object.entries(sums)) files.set(name, await this.#incoming.finish(sum));
    if (files.size === 0 && this.#cache.get(image.id)?.layers) return;
    if (image.layers.some(({ name }) => !files.has(name) && !this.#cache.hasLayer(name)))
      throw new Error("a part of it was evicted meanwhile");
    const layers = image.layers.map((layer) => ({ ...layer, file: files.get(layer.name) ?? "" }));
    this.#cache.add(image.id, { ...image, layers }, image.downloadBytes);
  }

  /** Gives the container an image that was taken, and that the registry has just given for this reference. */
  async pinTaken(user: ImageUser, reference: Reference, { id, pulledBy }: PortableImage): Promise<CachedImage> {
    const image = this.#pin(user, reference, this.#cache.confirm(id, reference, pulledBy));
    void this.#shrink();
    return image;
  }

  /** Lets a pod's images be evicted. */
  async release(uid: string): Promise<void> {
    this.#unpin(uid);
    await this.#shrink();
  }

  /** Releases every other pod. */
  async retain(uids: readonly string[]): Promise<void> {
    const kept = new Set(uids);
    for (const uid of this.#pins.uids()) if (!kept.has(uid)) this.#unpin(uid);
    void this.#shrink();
  }

  /** For a disk that is short of space. */
  removeUnused(): Promise<void> {
    return this.#shrink(0);
  }

  #pin({ uid, container, flat = false }: ImageUser, { name }: Reference, image: ImageRecord): CachedImage {
    this.#pins.add(uid, { container, name, id: image.id, flat: flat || !image.layers });
    return this.#given(image, flat);
  }

  #given(image: ImageRecord, flat?: boolean): CachedImage {
    const { id, config, downloadBytes } = image;
    return { id, config, downloadBytes, content: this.#withPrograms(this.#cache.contentOf(image, flat)) };
  }

  #whole(id: string): ImageRecord {
    const image = this.#cache.get(id);
    if (!image) throw new Error("a part of it has gone from the cache");
    return image;
  }

  /** Looked for when first needed, so that a node whose host lacks them still attends its pods. */
  #program(name: string): string {
    return obtain(this.#programs, name, () => findHelper(name));
  }

  #withPrograms(content: ImageContent): ImageContent {
    const pathOf = (name: string): string => ignoringErrors(() => this.#program(name)) ?? name;
    if (!content.layers) return content;
    return { ...content, programs: { unsquashfs: pathOf("unsquashfs"), squashfuse: pathOf("squashfuse_ll") } };
  }

  async #flatten(id: string): Promise<void> {
    const { layers, mask, rootfs } = this.#cache.contentOf(this.#whole(id), true);
    if (rootfs || !layers) return;
    await this.#inWorkFolder(async (folder) => {
      const tree = join(folder, "rootfs");
      await flatten({ layers, mask }, tree, { unsquashfs: this.#program("unsquashfs"), signal: this.#signal });
      await runToEnd(["sync", "--file-system", tree], { signal: this.#signal });
      await this.#cache.addTree(id, tree);
    });
  }

  #unpin(uid: string): void {
    for (const id of this.#pins.remove(uid)) this.#cache.touch(id);
  }

  async #download(source: Source, signal: AbortSignal): Promise<ImageRecord> {
    const programs = { skopeo: this.#program("skopeo"), mksquashfs: this.#program("mksquashfs") };
    return this.#inWorkFolder((folder) => pullImage({ ...programs, folder, signal }, source, this.#cache));
  }

  async #inWorkFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
    const folder = this.#cache.makeWorkFolder();
    try {
      return await work(folder);
    } finally {
      // By then those who waited have pinned the image.
      void this.#cache.discard(folder).then(() => this.#shrink());
    }
  }

  async #shrink(maxBytes = this.#options.maxBytes): Promise<void> {
    if (this.#signal.aborted || !this.#pins.areAllKnown) return;
    await this.#cache.shrink(maxBytes, this.#pins.use());
  }
}
