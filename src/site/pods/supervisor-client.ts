import type { Duplex } from "node:stream";
import { Channel } from "../../pods/protocol/channel.ts";
import {
  formatVersion,
  type PodFolder,
  type StopRequest,
  type SupervisorSpec,
} from "../../pods/protocol/pod-folder.ts";
import type { Observer } from "../../pods/supervisor/pod-state.ts";
import type { SiteOperations } from "../site-operations.ts";

/** Tells a pod's supervisor what the pod should be: in its folder, and to be quick over the channel too. */
export class SupervisorClient {
  readonly folder: PodFolder;
  readonly #site: SiteOperations;
  #specText: string | undefined;
  #channel: Channel | undefined;
  #gracePeriodSeconds: number | undefined;

  /** `specText` is what the folder has, if the caller knows. */
  constructor(site: SiteOperations, folder: PodFolder, specText?: string) {
    this.#specText = specText;
    this.#site = site;
    this.folder = folder;
  }

  get isWatching(): boolean {
    return this.#channel !== undefined;
  }

  /** The spec is on disk before any supervisor starts, so a crash at any point leaves something that can be listed. */
  async apply(spec: SupervisorSpec): Promise<void> {
    const text = JSON.stringify(spec);
    if (text === (this.#specText ??= await this.#site.readIfExists(this.folder.spec))) return;
    // A write that fails may yet have happened, so the file equals no text until the next one.
    this.#specText = "";
    await this.#site.writeInOwnFolder(this.folder.spec, text);
    this.#specText = text;
    this.#channel?.send({ type: "reload" });
  }

  /** Gives false if the disk is full, away or hangs. A supervisor that is reached, now or later, hears of it all the same. */
  async requestStop(gracePeriodSeconds: number): Promise<boolean> {
    this.#gracePeriodSeconds = gracePeriodSeconds;
    this.#tellStop();
    const request: StopRequest = { version: 1, gracePeriodSeconds };
    return this.#site.writeFileDurable(this.folder.stop, JSON.stringify(request)).then(
      () => true,
      () => false,
    );
  }

  /** Passes on what the supervisor says, until the connection ends. */
  async watch(socket: Duplex, observer: Observer & { apiCallWaits?(): void }, signal: AbortSignal): Promise<void> {
    const channel = new Channel(socket, {
      message(message): void {
        if (message.type === "status") observer.status(message.status);
        if (message.type === "event") observer.event(message.event);
        if (message.type === "apiCallWaits") observer.apiCallWaits?.();
      },
    });
    channel.endWith(signal);
    channel.send({ type: "watch", version: formatVersion });
    this.#channel = channel;
    this.#tellStop();
    await channel.closed;
    this.#channel = undefined;
  }

  #tellStop(): void {
    const gracePeriodSeconds = this.#gracePeriodSeconds;
    if (gracePeriodSeconds !== undefined) this.#channel?.send({ type: "stop", gracePeriodSeconds });
  }

  /** The folder has vanished. */
  forget(): void {
    this.#specText = undefined;
  }
}
