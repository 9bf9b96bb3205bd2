import { childController } from "../async/abort.ts";
import { type Backoff, backoffMs, sleep, withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import type { ImageContent } from "../host/image-content.ts";
import type { Secret } from "../kube/api/types.ts";
import type { Cause, PodEvent } from "../sdk/provider.ts";
import type { Logger } from "../telemetry/log.ts";
import { type Login, loginsFor } from "./credentials.ts";
import type { CachedImage, Images, ImageUser } from "./image-folder.ts";
import * as reports from "./pull-reports.ts";
import { allowsHttp, parseReference, type Reference } from "./reference.ts";
import type { ImageConfig } from "./registry/manifest.ts";

export type { ImageConfig };

export interface PulledImage {
  content: ImageContent;
  /** `repository@digest`, or the path of a file. */
  imageID: string;
  config: ImageConfig;
}

export interface ImageRequest extends ImageUser {
  reference: string;
  /** Default: `IfNotPresent`. */
  pullPolicy: string | undefined;
  /** Called anew for each attempt. */
  pullSecrets: () => Promise<Secret[]>;
}

export interface ImageStoreOptions {
  images: Images;
  insecureRegistries: readonly string[];
  /** The folders below which an image may be named by its path. */
  imagePaths?: readonly string[];
  log: Logger;
  signal: AbortSignal;
  /** The answer of `imageFor` has changed for a container of this pod. */
  changed(uid: string): void;
  event(uid: string, event: PodEvent): void;
  backoff?: Backoff;
  /** How long a registry may send nothing. */
  silenceMs?: number;
}

/** What one container asks of one reference. */
interface Claim {
  request: ImageRequest;
  answer: PulledImage | { blocked: Cause };
  /** Resolves once the cache has been asked. */
  opened?: Promise<void>;
  /** Ends the search for a better answer. */
  controller: AbortController;
}

const creating = { blocked: { reason: "ContainerCreating", message: "" } };
const secretsDeadlineMs = 60_000;

/** Gives containers their images, with the kubelet's policies, back-off and events. docs/reference/images.md has the rules. */
export class ImageStore {
  readonly #options: ImageStoreOptions;
  readonly #images: Images;
  readonly #backoff: Backoff;
  /** By pod and container. */
  readonly #claims = new Map<string, Map<string, Claim>>();

  constructor(options: ImageStoreOptions) {
    this.#options = options;
    this.#backoff = options.backoff ?? { initialMs: 10_000, maxMs: 300_000 };
    this.#images = options.images;
  }

  /** Answers from the cache, and starts in the background what a better answer needs. */
  async imageFor(request: ImageRequest): Promise<PulledImage | { blocked: Cause }> {
    const claims = this.#claims.get(request.uid) ?? new Map<string, Claim>();
    this.#claims.set(request.uid, claims);
    let claim = claims.get(request.container);
    if (claim?.request.reference !== request.reference) {
      claim?.controller.abort();
      claims.delete(request.container);
      claim = { request, answer: creating, controller: childController(this.#options.signal) };
      claims.set(request.container, claim);
    }
    claim.request = request;
    await (claim.opened ??= this.#open(claim)).catch((error: unknown) => {
      claim.opened = undefined;
      throw error;
    });
    return claim.answer;
  }

  /**
   * For a container's next run: looks again for an image that is damaged or a file, and under `Always` asks the registry.
   * If that fails, it keeps the image that it has.
   */
  async refresh(uid: string, container: string): Promise<void> {
    const claim = this.#claims.get(uid)?.get(container);
    if (!claim || "blocked" in claim.answer) return;
    claim.controller.abort();
    const { signal } = (claim.controller = childController(this.#options.signal));
    const { reference: text, pullPolicy } = claim.request;
    try {
      const reference = isPath(text) ? undefined : parseReference(text);
      const isWhole = reference && (await this.#images.pinned(userOf(claim), reference));
      if (signal.aborted || (isWhole && pullPolicy !== "Always")) return;
      if (isWhole) await this.#grantPulled(claim, reference, await this.#loginsOf(claim, reference, signal), signal);
      else Object.assign(claim, { answer: creating, opened: undefined });
      this.#options.changed(uid);
    } catch (error) {
      if (!signal.aborted) this.#report(claim, { events: reports.failed(text, messageOf(error)).events.slice(0, 1) });
    }
  }

  /** Ends a pod's pulls, and lets its images be evicted. */
  release(uid: string): Promise<void> {
    for (const claim of this.#claims.get(uid)?.values() ?? []) claim.controller.abort();
    this.#claims.delete(uid);
    return this.#images.release(uid);
  }

  async #open(claim: Claim): Promise<void> {
    const { reference: text, pullPolicy } = claim.request;
    const { signal } = claim.controller;
    if (isPath(text)) {
      const grantFile = async (): Promise<void> =>
        this.#grant(claim, await this.#images.openFile(text, this.#options.imagePaths ?? []), reports.present(text));
      return grantFile().catch(() => void this.#keepTrying(claim, `cannot use the image "${text}"`, grantFile));
    }
    let reference: Reference;
    try {
      reference = parseReference(text);
    } catch (error) {
      return this.#report(claim, reports.invalidName(text, messageOf(error)));
    }
    const { pinned, present } = await this.#images.pinnedOrPresent(userOf(claim), reference, pullPolicy);
    if (signal.aborted) return;
    if (pinned) return this.#grant(claim, pinned, { events: [] });
    if (present) return this.#grant(claim, present, reports.present(text));
    if (pullPolicy === "Never") void this.#awaitPresence(claim, reference, signal);
    else {
      const what = `failed to pull and unpack image "${reference.name}"`;
      void this.#keepTrying(claim, what, () => this.#pull(claim, reference, signal));
    }
  }

  async #grantPresent(
    claim: Claim,
    reference: Reference,
    logins: readonly Login[],
    lastResort = claim.request.pullPolicy === "Never",
  ): Promise<boolean> {
    if (claim.request.pullPolicy === "Always") return false;
    const image = await this.#images.pinPresent(userOf(claim), reference, logins, lastResort);
    if (image) this.#grant(claim, image, reports.present(claim.request.reference));
    return Boolean(image);
  }

  #grant(claim: Claim, { id, content, config }: CachedImage, report: reports.Report): void {
    const { flat, reference } = claim.request;
    if (flat && !content.rootfs) {
      if (isPath(reference)) throw new Error("this pod needs it as a folder");
      const grantFlat = async (): Promise<void> => this.#grant(claim, await this.#images.flatten(id), report);
      return void this.#keepTrying(claim, `cannot unpack the image "${reference}"`, grantFlat);
    }
    claim.answer = { content, imageID: id, config };
    claim.controller.abort();
    this.#report(claim, report);
  }

  /** Another pod may yet bring the image, or a Secret may change. */
  async #awaitPresence(claim: Claim, reference: Reference, signal: AbortSignal): Promise<void> {
    const { uid, reference: text } = claim.request;
    for (let first = true; !signal.aborted; first = false) {
      try {
        const logins = (await this.#images.has(reference)) ? await this.#loginsOf(claim, reference, signal) : [];
        if (signal.aborted) return;
        if (await this.#grantPresent(claim, reference, logins)) return this.#options.changed(uid);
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

  async #pull(claim: Claim, reference: Reference, signal: AbortSignal): Promise<void> {
    const logins = await this.#loginsOf(claim, reference, signal);
    signal.throwIfAborted();
    if (await this.#grantPresent(claim, reference, logins)) return;
    await this.#grantPulled(claim, reference, logins, signal).catch(async (error: unknown) => {
      if (signal.aborted || !(await this.#grantPresent(claim, reference, logins, true))) throw error;
    });
  }

  /** `what` begins the message of each failure. */
  async #keepTrying(claim: Claim, what: string, attempt: () => Promise<void>): Promise<void> {
    const { uid, reference: text } = claim.request;
    const { signal } = claim.controller;
    for (let failures = 1; !signal.aborted; failures++) {
      let failure: string;
      try {
        await attempt();
        return this.#options.changed(uid);
      } catch (error) {
        failure = `${what}: ${messageOf(error)}`;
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
    const { image, queuedMs } = await this.#images.pull(userOf(claim), source, pullPolicy === "Always", signal);
    const totalMs = performance.now() - askedAt;
    const pullMs = totalMs - queuedMs;
    const report = follows ? reports.present(text) : reports.pulled(text, pullMs, totalMs, image.downloadBytes);
    this.#grant(claim, image, report);
  }

  #report(claim: Claim, { cause, events }: reports.Report): void {
    const { uid, container } = claim.request;
    if (cause) claim.answer = { blocked: cause };
    for (const event of events) this.#options.event(uid, { ...event, container });
  }
}

export function isPath(image: string): boolean {
  return image.startsWith("/");
}

function userOf({ request: { uid, container, flat } }: Claim): ImageUser {
  return { uid, container, flat };
}
