import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, vi } from "vitest";
import { removeTree } from "../../../src/host/remove-tree.ts";
import { ImageFolder, type ImageFolderOptions } from "../../../src/images/image-folder.ts";
import { ImageStore, type ImageStoreOptions, type PulledImage } from "../../../src/images/image-store.ts";
import type { Secret } from "../../../src/kube/api/types.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import {
  apptainerPath,
  type Registry,
  type RegistryOptions,
  startRegistry,
  type TestImage,
} from "../../support/images.ts";

export interface Wish {
  policy?: string;
  secrets?: Secret[];
  flat?: boolean;
}

/** An image of one small file. */
export function tiny(text: string, more: TestImage = {}): TestImage {
  return { busybox: false, files: { "/text": text }, ...more };
}

/** What `tiny` put into it. */
export function textOf({ content: { layers = [], programs } }: PulledImage) {
  return execFileSync(programs?.unsquashfs ?? "", ["-cat", layers[0].file, "text"], { encoding: "utf8" });
}

/** A real registry, and any number of stores that pull from it with the real skopeo. */
export function useStores(registryOptions?: RegistryOptions) {
  // The name holds what skopeo's own syntax gives a meaning.
  const root = mkdtempSync(join(tmpdir(), "farlet images:a,b-"));
  const stops: (() => void)[] = [];
  const fixture = { root, registry: undefined as unknown as Registry, open };
  beforeAll(async () => {
    [, fixture.registry] = await Promise.all([apptainerPath(), startRegistry(registryOptions)]);
  }, 600_000);
  afterAll(async () => {
    for (const stop of stops) stop();
    await fixture.registry.stop();
    await vi.waitFor(() => removeTree(root), 30_000);
  });

  function open(options: Partial<ImageStoreOptions & ImageFolderOptions> = {}) {
    const { folder = mkdtempSync(join(root, "store-")) } = options;
    const controller = new AbortController();
    const stop = () => controller.abort();
    stops.push(stop);
    const events: { uid: string; reason: string; line: string }[] = [];
    const watchers = new Set<(uid: string) => void>();
    const context = { log: silentLogger, signal: controller.signal };
    const images = new ImageFolder({ folder, maxBytes: 2 ** 30, ...options }, context);
    const store = new ImageStore({
      ...context,
      images,
      insecureRegistries: [],
      changed: (uid) => queueMicrotask(() => watchers.forEach((watcher) => watcher(uid))),
      event: (uid, { type, reason, message }) => events.push({ uid, reason, line: `${type} ${reason} ${message}` }),
      ...options,
    });
    const ask = (uid: string, reference: string, { policy, secrets = [], flat }: Wish = {}) =>
      store.imageFor({ uid, container: "c", reference, flat, pullPolicy: policy, pullSecrets: async () => secrets });

    /** Asks again only when told of a change, as a provider does. */
    function until(uid: string, reference: string, wish: Wish | undefined, passes: (reason: string) => boolean) {
      return new Promise<Awaited<ReturnType<typeof ask>>>((resolve, reject) => {
        async function take(changed: string) {
          if (changed !== uid) return;
          const answer = await ask(uid, reference, wish);
          if ("blocked" in answer && !passes(answer.blocked.reason)) return;
          watchers.delete(look);
          resolve(answer);
        }
        const look = (changed: string) => void take(changed).catch(reject);
        watchers.add(look);
        look(uid);
      });
    }
    const settled = (reason: string) => reason !== "ContainerCreating";

    return {
      store,
      images,
      folder,
      stop,
      ask,
      events: (uid: string) => events.filter((event) => event.uid === uid).map(({ line }) => line),
      reasons: (uid: string) => events.filter((event) => event.uid === uid).map(({ reason }) => reason),
      list: (name: string) => readdirSync(join(folder, name)),
      /** Throws at the first setback, unless the pod is to outlast those. */
      image: async (uid: string, reference: string, wish?: Wish, patient = false) => {
        const answer = await until(uid, reference, wish, (reason) => !patient && settled(reason));
        if ("blocked" in answer) throw new Error(`${answer.blocked.reason}: ${answer.blocked.message}`);
        return answer;
      },
      blocked: async (uid: string, reference: string, wish?: Wish, wanted?: string) => {
        const answer = await until(uid, reference, wish, (reason) => (wanted ? reason === wanted : settled(reason)));
        if (!("blocked" in answer)) throw new Error(`${uid} was given ${answer.imageID}`);
        return answer.blocked;
      },
    };
  }
  return fixture;
}
