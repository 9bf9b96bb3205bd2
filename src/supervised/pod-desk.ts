import { mkdirSync } from "node:fs";
import type { Duplex } from "node:stream";
import { readIfExists, readVersioned, writeFileDurable } from "../host/files.ts";
import type { Observer } from "../supervisor/pod/pod-state.ts";
import { Channel } from "../supervisor/protocol/channel.ts";
import {
  formatVersion,
  type PodFolder,
  type StopRequest,
  type SupervisorSpec,
} from "../supervisor/protocol/pod-folder.ts";

/** Tells a pod's supervisor what the pod should be: in its folder, and to be quick over the channel too. */
export class PodDesk {
  readonly folder: PodFolder;
  #specText: string | undefined;
  #channel: Channel | undefined;

  constructor(folder: PodFolder) {
    this.folder = folder;
  }

  get isWatching(): boolean {
    return this.#channel !== undefined;
  }

  /** What the supervisor was last told, if that can be read. */
  get spec(): SupervisorSpec | undefined {
    try {
      return readVersioned<SupervisorSpec>(this.folder.spec, 1);
    } catch {
      return undefined;
    }
  }

  /** The spec is on disk before any supervisor starts, so a crash at any point leaves something that can be listed. */
  async apply(spec: SupervisorSpec): Promise<void> {
    const text = JSON.stringify(spec);
    if (text === (this.#specText ??= readIfExists(this.folder.spec))) return;
    mkdirSync(this.folder.path, { recursive: true, mode: 0o700 });
    await writeFileDurable(this.folder.spec, text);
    this.#specText = text;
    this.#channel?.send({ type: "reload" });
  }

  async requestStop(gracePeriodSeconds: number): Promise<void> {
    // The channel comes first, since it works on a full disk too, and again for one that was made meanwhile.
    const tell = (): void => this.#channel?.send({ type: "stop", gracePeriodSeconds });
    tell();
    await writeFileDurable(this.folder.stop, JSON.stringify({ version: 1, gracePeriodSeconds } satisfies StopRequest));
    tell();
  }

  /** Passes on what the supervisor says, until the connection ends. */
  async watch(socket: Duplex, observer: Observer, signal: AbortSignal): Promise<void> {
    const channel = new Channel(socket, {
      message(message): void {
        if (message.type === "status") observer.status(message.status);
        if (message.type === "event") observer.event(message.event);
      },
    });
    channel.endWith(signal);
    channel.send({ type: "watch", version: formatVersion });
    this.#channel = channel;
    await channel.closed;
    this.#channel = undefined;
  }

  /** The folder has vanished. */
  forget(): void {
    this.#specText = undefined;
  }
}
