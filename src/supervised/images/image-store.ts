import { join, resolve } from "node:path";
import { childController } from "../../kube/abort.ts";
import { type Logger, messageOf } from "../../kube/log.ts";
import { type Backoff, backoffMs, sleep, withDeadline } from "../../kube/time.ts";
import type { Secret } from "../../kube/types.ts";
import type { Cause, PodEvent } from "../../provider.ts";
import { loginsFor } from "./credentials.ts";
import { type CachedImage, ImageCache } from "./image-cache.ts";
import type { ImageConfig } from "./layout.ts";
import { Pins } from "./pins.ts";
import { pullImage, type Source } from "./pull-image.ts";
import { PullQueue } from "./pull-queue.ts";
import * as reports from "./pull-reports.ts";
import { allowsHttp, parseReference, type Reference } from "./reference.ts";

export type { ImageConfig };

export interface PulledImage {
  /** A folder that many containers share: none may write to it. */
  rootfs: string;
  /** Normalized, as in `containerStatuses[].image`. */
  reference: string;
  /** `repository@digest`. */
  imageID: string;
  config: ImageConfig;
}

export interface ImageRequest {
  uid: string;
  container: string;
  reference: string;
  /** Default: `IfNotPresent`. */
  pullPolicy: string | undefined;
  /** Called before each attempt to pull. */
  pullSecrets: () => Promise<Secret[]>;
}

export interface ImageStoreOptions {
  folder: string;
  /** The program's path. */
  apptainer: string;
  maxBytes: number;
  insecureRegistries: readonly string[];
  log: Logger;
  signal: AbortSignal;
  /** The answer of `imageFor` has changed for a container of this pod. */
  changed(uid: string): void;
  event(uid: string, event: PodEvent): void;
  backoff?: Backoff;
  parallelPulls?: number;
  pullDeadlineMs?: number;
  /** How long a registry may send nothing. */
  silenceMs?: number;
}

/** One container's wish for one reference. */
interface Claim {
  request: ImageRequest;
  answer: PulledImage | { blocked: Cause };
  /** Present while the claim waits. */
  reference?: Reference;
  controller?: AbortController;
}

const secretsDeadlineMs = 60_000;
/** A pull that began this long before a claim may have missed a push that the pod's author saw. */
const freshMs = 5000;

/** Gives containers their images, with the kubelet's policies, back-off and events. docs/images.md has the rules. */
export class ImageStore {
  readonly #options: ImageStoreOptions;
  readonly #cache: ImageCache;
  readonly #pins: Pins;
  readonly #queue: PullQueue;
  /** By pod and container. */
  readonly #claims = new Map<string, Map<string, Claim>>();

  constructor(options: ImageStoreOptions) {
    this.#options = options;
    const folder = resolve(options.folder);
    this.#cache = new ImageCache(folder, options.log);
    this.#pins = new Pins(join(folder, "pins"));
    this.#queue = new PullQueue({
      parallel: options.parallelPulls ?? 4,
      deadlineMs: options.pullDeadlineMs ?? 3_600_000,
      signal: options.signal,
      pull: (source, signal) => this.#pull(source, signal),
    });
  }

  /** Answers at once, and starts in the background what a better answer needs. */
  imageFor(request: ImageRequest): PulledImage | { blocked: Cause } {
    const claims = this.#claims.get(request.uid) ?? new Map<string, Claim>();
    this.#claims.set(request.uid, claims);
    const known = claims.get(request.container);
    if (known?.request.reference === request.reference) {
      known.request = request;
      return known.answer;
    }
    known?.controller?.abort();
    claims.delete(request.container);
    const claim: Claim = { request, answer: { blocked: { reason: "ContainerCreating", message: "" } } };
    this.#open(claim);
    claims.set(request.container, claim);
    return claim.answer;
  }

  /** Ends a pod's pulls, and lets its images be evicted. */
  async release(uid: string): Promise<void> {
    this.#forget(uid);
    await this.#shrink();
  }

  /** Releases every other pod. */
  retain(uids: readonly string[]): void {
    const kept = new Set(uids);
    for (const uid of [...this.#pins.uids(), ...this.#claims.keys()]) if (!kept.has(uid)) this.#forget(uid);
    void this.#shrink();
  }

  #open(claim: Claim): void {
    const { uid, container, reference: text, pullPolicy } = claim.request;
    let reference: Reference;
    try {
      reference = parseReference(text);
    } catch (error) {
      return this.#report(claim, reports.invalidName(text, messageOf(error)));
    }
    const pinned = this.#cache.get(this.#pins.get(uid, container, reference.name) ?? "");
    if (pinned) {
      claim.answer = answerOf(reference, pinned);
    } else if (!this.#grantPresent(claim, reference)) {
      claim.reference = reference;
      if (pullPolicy === "Never") return this.#report(claim, reports.neverPull(text));
      claim.controller = childController(this.#options.signal);
      void this.#keepPulling(claim, reference, claim.controller.signal);
    }
  }

  #grantPresent(claim: Claim, reference: Reference): boolean {
    const image = claim.request.pullPolicy === "Always" ? undefined : this.#cache.find(reference);
    if (image) this.#grant(claim, reference, image, reports.present(claim.request.reference));
    return image !== undefined;
  }

  #grant(claim: Claim, reference: Reference, image: CachedImage, report: reports.Report): void {
    const { uid, container } = claim.request;
    this.#pins.add(uid, { container, name: reference.name, id: image.id });
    claim.answer = answerOf(reference, image);
    claim.reference = undefined;
    claim.controller?.abort();
    this.#report(claim, report);
  }

  async #keepPulling(claim: Claim, reference: Reference, signal: AbortSignal): Promise<void> {
    const { uid, reference: text } = claim.request;
    const backoff = this.#options.backoff ?? { initialMs: 10_000, maxMs: 300_000 };
    for (let failures = 1; !signal.aborted; failures++) {
      let failure: string;
      try {
        if (failures === 1 || !this.#grantPresent(claim, reference)) await this.#attempt(claim, reference, signal);
        return this.#options.changed(uid);
      } catch (error) {
        failure = `failed to pull and unpack image "${reference.name}": ${messageOf(error)}`;
      }
      // The failure shows for a while before the back-off does, as between two syncs of a kubelet.
      const shownMs = backoff.initialMs / 2;
      for (const [report, waitMs] of [
        [reports.failed(text, failure), shownMs],
        [reports.backingOff(text, failure), backoffMs(backoff, failures, 0) - shownMs],
      ] as const) {
        if (signal.aborted) return;
        this.#report(claim, report);
        this.#options.changed(uid);
        await sleep(waitMs, signal);
      }
    }
  }

  async #attempt(claim: Claim, reference: Reference, signal: AbortSignal): Promise<void> {
    const text = claim.request.reference;
    const askedAt = performance.now();
    this.#report(claim, reports.pulling(text));
    const secrets = await withDeadline(secretsDeadlineMs, signal, () => claim.request.pullSecrets());
    const { logins, unreadable } = loginsFor(reference, secrets);
    if (unreadable.length > 0) this.#report(claim, reports.unreadableSecrets(unreadable));
    const { insecureRegistries, silenceMs = 120_000 } = this.#options;
    const source = { reference, logins, silenceMs, allowsHttp: allowsHttp(reference.registry, insecureRegistries) };
    let { image, startedAt } = await this.#queue.pull(source, signal);
    if (claim.request.pullPolicy === "Always" && startedAt < askedAt - freshMs) {
      ({ image, startedAt } = await this.#queue.pull(source, signal));
    }
    signal.throwIfAborted();
    const now = performance.now();
    this.#grant(
      claim,
      reference,
      image,
      reports.pulled(text, now - Math.max(startedAt, askedAt), now - askedAt, image.downloadBytes),
    );
  }

  async #pull(source: Source, signal: AbortSignal): Promise<CachedImage> {
    const folder = this.#cache.workFolder();
    try {
      const image = await pullImage(
        { apptainer: resolve(this.#options.apptainer), folder, signal },
        source,
        this.#cache,
      );
      this.#cache.name(source.reference, image.id);
      this.#cache.touch(image.id);
      this.#wakeNeverPulling();
      return image;
    } finally {
      // By then the claims that waited have pinned the image.
      void this.#cache.discard(folder).then(() => this.#shrink());
    }
  }

  /** Claims that do not pull are opened again once their image is there. */
  #wakeNeverPulling(): void {
    for (const [uid, claims] of this.#claims) {
      for (const [container, { reference, controller }] of claims) {
        if (!reference || controller || !this.#cache.find(reference)) continue;
        claims.delete(container);
        this.#options.changed(uid);
      }
    }
  }

  #report(claim: Claim, { cause, events }: reports.Report): void {
    const { uid, container } = claim.request;
    if (cause) claim.answer = { blocked: cause };
    for (const event of events) this.#options.event(uid, { ...event, container });
  }

  #forget(uid: string): void {
    for (const claim of this.#claims.get(uid)?.values() ?? []) claim.controller?.abort();
    this.#claims.delete(uid);
    for (const id of this.#pins.remove(uid)) this.#cache.touch(id);
  }

  async #shrink(): Promise<void> {
    if (this.#options.signal.aborted) return;
    await this.#cache.shrink(this.#options.maxBytes, () => new Set(this.#pins.ids()));
  }
}

function answerOf({ name }: Reference, { id, rootfs, config }: CachedImage): PulledImage {
  return { rootfs, reference: name, imageID: id, config };
}
