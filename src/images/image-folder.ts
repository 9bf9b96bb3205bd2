import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Logger } from "../telemetry/log.ts";
import type { Login } from "./credentials.ts";
import { admits, type CachedImage, ImageCache } from "./image-cache.ts";
import { Pins } from "./pins.ts";
import { pullImage, type Source } from "./pull-image.ts";
import { PullQueue } from "./pull-queue.ts";
import type { Reference } from "./reference.ts";

export interface ImageFolderOptions {
  /** One process at a time may use it, and any host may read the images in it. */
  folder: string;
  /** The program's path. */
  apptainer: string;
  maxBytes: number;
  parallelPulls?: number;
  pullDeadlineMs?: number;
}

export interface ImageUser {
  uid: string;
  container: string;
}

/** An `ImageFolder`, in this process or at a site. */
export type Images = Pick<ImageFolder, keyof ImageFolder>;

/** All that must happen beside the images' files. An image is found and pinned in one step, so no eviction comes between. */
export class ImageFolder {
  readonly #options: ImageFolderOptions;
  readonly #signal: AbortSignal;
  readonly #cache: ImageCache;
  readonly #pins: Pins;
  readonly #queue: PullQueue;

  constructor(options: ImageFolderOptions, { log, signal }: { log: Logger; signal: AbortSignal }) {
    this.#options = options;
    this.#signal = signal;
    const folder = resolve(options.folder);
    this.#cache = new ImageCache(folder, log);
    this.#pins = new Pins(join(folder, "pins"));
    this.#queue = new PullQueue({
      parallel: options.parallelPulls ?? 4,
      deadlineMs: options.pullDeadlineMs ?? 3_600_000,
      signal,
      pull: (source, pulling) => this.#download(source, pulling),
    });
  }

  /** The image that the container was given by this name. */
  async pinned({ uid, container }: ImageUser, { name }: Reference): Promise<CachedImage | undefined> {
    return this.#cache.get(this.#pins.get(uid, container, name) ?? "");
  }

  async has(reference: Reference): Promise<boolean> {
    return this.#cache.find(reference) !== undefined;
  }

  /** Gives the container an image that is in the cache, if these logins may have it. */
  async pinPresent(user: ImageUser, reference: Reference, logins: readonly Login[]): Promise<CachedImage | undefined> {
    const image = this.#cache.find(reference);
    return image && admits(image, logins) ? this.#pin(user, reference, image) : undefined;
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

  #pin({ uid, container }: ImageUser, { name }: Reference, image: CachedImage): CachedImage {
    this.#pins.add(uid, { container, name, id: image.id });
    return image;
  }

  #unpin(uid: string): void {
    for (const id of this.#pins.remove(uid)) this.#cache.touch(id);
  }

  async #download(source: Source, signal: AbortSignal): Promise<CachedImage> {
    const folder = this.#cache.workFolder();
    try {
      // Not its parents: they may be on a file system that is away.
      await mkdir(folder, 0o700);
      return await pullImage({ apptainer: resolve(this.#options.apptainer), folder, signal }, source, this.#cache);
    } finally {
      // By then those who waited have pinned the image.
      void this.#cache.discard(folder).then(() => this.#shrink());
    }
  }

  async #shrink(maxBytes = this.#options.maxBytes): Promise<void> {
    if (this.#signal.aborted || !this.#pins.areAllKnown) return;
    await this.#cache.shrink(maxBytes, () => new Set(this.#pins.ids()));
  }
}
