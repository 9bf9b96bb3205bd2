import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { makeFolder, readReplaceable, writeFileAtomic } from "../host/files.ts";
import type { Use } from "./image-cache.ts";

interface Pin {
  container: string;
  /** The normalized reference. */
  name: string;
  id: string;
  /** False unless it needs the image as one tree. */
  flat?: boolean;
}

type PinsFile = { version: 1; uid: string; pins: Pin[] };

/**
 * Which image each container was given, in a file for each pod. A pin keeps its image from eviction. One whose
 * container has moved on to another reference stays too, since the old container may run for any grace period.
 */
export class Pins {
  readonly #folder: string;
  readonly #pods = new Map<string, Pin[]>();

  constructor(folder: string) {
    this.#folder = folder;
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(folder)) {
      const file = name.endsWith(".json") ? readReplaceable<PinsFile>(join(folder, name), 1) : undefined;
      if (file) this.#pods.set(file.uid, file.pins);
      else if (name.endsWith(".json")) this.#pods.set(decodeURIComponent(name.slice(0, -".json".length)), []);
      else if (name.endsWith(".tmp")) rmSync(join(folder, name), { force: true });
    }
  }

  /** A pod whose file was damaged has no pins until it is next ensured, and may be using any image. */
  get areAllKnown(): boolean {
    return [...this.#pods.values()].every((pins) => pins.length > 0);
  }

  uids(): string[] {
    return [...this.#pods.keys()];
  }

  use(): Use {
    const pins = [...this.#pods.values()].flat();
    return {
      ids: new Set(pins.map(({ id }) => id)),
      flat: new Set(pins.flatMap(({ id, flat = true }) => (flat ? id : []))),
    };
  }

  /** The image that the container has now, if it came by this name. */
  get(uid: string, container: string, name: string): string | undefined {
    const last = this.#pods.get(uid)?.findLast((pin) => pin.container === container);
    return last?.name === name ? last.id : undefined;
  }

  add(uid: string, pin: Pin): void {
    const others = this.#pods.get(uid)?.filter(({ container, id }) => container !== pin.container || id !== pin.id);
    const pins = [...(others ?? []), pin];
    // A purge of old files may have taken it.
    makeFolder(dirname(this.#folder), this.#folder, 0o700);
    writeFileAtomic(this.#pathOf(uid), JSON.stringify({ version: 1, uid, pins } satisfies PinsFile));
    this.#pods.set(uid, pins);
  }

  /** Gives the ids that the pod had. */
  remove(uid: string): string[] {
    const pins = this.#pods.get(uid);
    if (pins) rmSync(this.#pathOf(uid), { force: true });
    this.#pods.delete(uid);
    return pins?.map(({ id }) => id) ?? [];
  }

  #pathOf(uid: string): string {
    return join(this.#folder, `${encodeURIComponent(uid)}.json`);
  }
}
