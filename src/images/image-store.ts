import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { childController } from "../async/abort.ts";
import { type Backoff, backoffMs, sleep, withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import type { Secret } from "../kube/api/types.ts";
import type { Cause, PodEvent } from "../sdk/provider.ts";
import type { Logger } from "../telemetry/log.ts";
import { type Login, loginsFor } from "./credentials.ts";
import { admits, type CachedImage, ImageCache } from "./image-cache.ts";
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
  /** Called anew for each attempt. */
  pullSecrets: () => Promise<Secret[]>;
}

export interface ImageStoreOptions {
  /** One store at a time may use it, and any host may read the images in it. */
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

/** What one container asks of one reference. */
interface Claim {
  request: ImageRequest;
  answer: PulledImage | { blocked: Cause };
  /** Ends the search for a better answer. */
  controller?: AbortController;
}

const secretsDeadlineMs = 60_000;

/** Gives containers their images, with the kubelet's policies, back-off and events. docs/reference/images.md has the rules. */
export class ImageStore {
  readonly #options: ImageStoreOptions;
  readonly #cache: ImageCache;
  readonly #pins: Pins;
  readonly #queue: PullQueue;
  readonly #backoff: Backoff;
  /** By pod and container. */
  readonly #claims = new Map<string, Map<string, Claim>>();

  constructor(options: ImageStoreOptions) {
    this.#options = options;
    this.#backoff = options.backoff ?? { initialMs: 10_000, maxMs: 300_000 };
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

  /** Under `Always`, asks the registry again for a container's next run. If that fails, it keeps the image that it has. */
  async refresh(uid: string, container: string): Promise<void> {
    const claim = this.#claims.get(uid)?.get(container);
    if (claim?.request.pullPolicy !== "Always" || "blocked" in claim.answer) return;
    claim.controller?.abort();
    const { signal } = (claim.controller = childController(this.#options.signal));
    const text = claim.request.reference;
    try {
      const reference = parseReference(text);
      await this.#grantPulled(claim, reference, await this.#loginsOf(claim, reference, signal), signal);
      this.#options.changed(uid);
    } catch (error) {
      if (!signal.aborted) this.#report(claim, { events: reports.failed(text, messageOf(error)).events.slice(0, 1) });
    }
  }

  /** Ends a pod's pulls, and lets its images be evicted. */
  async release(uid: string): Promise<void> {
    this.#forget(uid);
    await this.#shrink();
  }

  /** For a disk that is short of space. */
  removeUnused(): Promise<void> {
    return this.#shrink(0);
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
    } else if (!this.#grantPresent(claim, reference, [])) {
      claim.controller = childController(this.#options.signal);
      if (pullPolicy === "Never") void this.#awaitPresence(claim, reference, claim.controller.signal);
      else void this.#keepPulling(claim, reference, claim.controller.signal);
    }
  }

  #grantPresent(claim: Claim, reference: Reference, logins: readonly Login[]): boolean {
    const image = claim.request.pullPolicy === "Always" ? undefined : this.#cache.find(reference);
    if (!image || !admits(image, logins)) return false;
    this.#grant(claim, reference, image, reports.present(claim.request.reference));
    return true;
  }

  #grant(claim: Claim, reference: Reference, image: CachedImage, report: reports.Report): void {
    const { uid, container } = claim.request;
    this.#pins.add(uid, { container, name: reference.name, id: image.id });
    claim.answer = answerOf(reference, image);
    claim.controller?.abort();
    this.#report(claim, report);
  }

  /** Another pod may yet bring the image, or a Secret may change. */
  async #awaitPresence(claim: Claim, reference: Reference, signal: AbortSignal): Promise<void> {
    const { uid, reference: text } = claim.request;
    for (let first = true; !signal.aborted; first = false) {
      try {
        const logins = this.#cache.find(reference) ? await this.#loginsOf(claim, reference, signal) : [];
        if (signal.aborted) return;
        if (this.#grantPresent(claim, reference, logins)) return this.#options.changed(uid);
      } catch (error) {
        if (signal.aborted) return;
        this.#options.log.warn({ image: reference.name, error: messageOf(error) }, "Cannot give a pod its image");
      }
      if (first) {
        this.#report(claim, reports.neverPull(text));
        this.#options.changed(uid);
      }
      await sleep(this.#backoff.initialMs, signal);
    }
  }

  async #keepPulling(claim: Claim, reference: Reference, signal: AbortSignal): Promise<void> {
    const { uid, reference: text } = claim.request;
    for (let failures = 1; !signal.aborted; failures++) {
      let failure: string;
      try {
        const logins = await this.#loginsOf(claim, reference, signal);
        signal.throwIfAborted();
        if (!this.#grantPresent(claim, reference, logins)) await this.#grantPulled(claim, reference, logins, signal);
        return this.#options.changed(uid);
      } catch (error) {
        failure = `failed to pull and unpack image "${reference.name}": ${messageOf(error)}`;
      }
      // The failure shows for a while before the back-off does, as between two syncs of a kubelet.
      const shownMs = this.#backoff.initialMs / 2;
      for (const [report, waitMs] of [
        [reports.failed(text, failure), shownMs],
        [reports.backingOff(text, failure), backoffMs(this.#backoff, failures, 0) - shownMs],
      ] as const) {
        if (signal.aborted) return;
        this.#report(claim, report);
        this.#options.changed(uid);
        await sleep(waitMs, signal);
      }
    }
  }

  async #loginsOf(claim: Claim, reference: Reference, signal: AbortSignal): Promise<Login[]> {
    const secrets = await withDeadline(secretsDeadlineMs, signal, () => claim.request.pullSecrets());
    const { logins, unreadable } = loginsFor(reference, secrets);
    if (unreadable.length > 0) this.#report(claim, reports.unreadableSecrets(unreadable));
    return logins;
  }

  async #grantPulled(claim: Claim, reference: Reference, logins: Login[], signal: AbortSignal): Promise<void> {
    const { uid, reference: text, pullPolicy } = claim.request;
    const askedAt = performance.now();
    // To a kubelet, which takes one container after another, only the first of a pod's has to pull.
    const first = [...(this.#claims.get(uid)?.values() ?? [])].find(({ request }) => request.reference === text);
    const follows = pullPolicy !== "Always" && first !== undefined && first !== claim;
    if (!follows) this.#report(claim, reports.pulling(text));
    const { insecureRegistries, silenceMs = 120_000 } = this.#options;
    const source = { reference, logins, silenceMs, allowsHttp: allowsHttp(reference.registry, insecureRegistries) };
    const joined = await this.#queue.pull(source, signal);
    // A pull that began before the claim may have missed a push that the pod's author saw.
    const stale = pullPolicy === "Always" && joined.startedAt < askedAt;
    const { image } = stale ? await this.#queue.pull(source, signal) : joined;
    signal.throwIfAborted();
    const totalMs = performance.now() - askedAt;
    const pullMs = totalMs - Math.max(0, joined.startedAt - askedAt);
    const report = follows ? reports.present(text) : reports.pulled(text, pullMs, totalMs, image.downloadBytes);
    this.#grant(claim, reference, image, report);
  }

  async #pull(source: Source, signal: AbortSignal): Promise<CachedImage> {
    const folder = this.#cache.workFolder();
    try {
      // Not its parents: they may be on a file system that is away.
      await mkdir(folder, 0o700);
      return await pullImage({ apptainer: resolve(this.#options.apptainer), folder, signal }, source, this.#cache);
    } finally {
      // By then the claims that waited have pinned the image.
      void this.#cache.discard(folder).then(() => this.#shrink());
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

  async #shrink(maxBytes = this.#options.maxBytes): Promise<void> {
    if (this.#options.signal.aborted || !this.#pins.areAllKnown) return;
    await this.#cache.shrink(maxBytes, () => new Set(this.#pins.ids()));
  }
}

function answerOf({ name }: Reference, { id, rootfs, config }: CachedImage): PulledImage {
  return { rootfs, reference: name, imageID: id, config };
}
