import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync } from "node:fs";
import type { Socket } from "node:net";
import { hostname, uptime } from "node:os";
import { join } from "node:path";
import { onAbort } from "../../../async/abort.ts";
import type { Changes } from "../../../async/changes.ts";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { shortHash } from "../../../data/hash.ts";
import { dialIn } from "../../../host/dial.ts";
import { makeFolder, readTail } from "../../../host/files.ts";
import { lockHolder } from "../../../host/lock.ts";
import { hubLock, hubSocket, readLines, sendLine, type HubConfig, type HubStatus } from "../../protocol/hub.ts";
import { whyNotForSecrets } from "../../protocol/lasting-memory.ts";
import { isOurs, MemoryFolder, memoryPath, sharedMemory } from "../../protocol/memory-folder.ts";
import { endProcess } from "../../supervisor/network/helper.ts";
import { nodeFlags } from "../bundle.ts";

export type HubSettings = Omit<HubConfig, "type" | "revision">;

export interface HubClientOptions {
  /** In the entry's state folder, where the hub's program lies too. */
  owner: string;
  requireOwner(): void;
  bundle(): Promise<string>;
  /** Undefined while the hub is to be left as it is. */
  settings(): HubSettings | undefined;
  changes: Changes;
  signal: AbortSignal;
}

/** Where the hub of an entry's `network` folder may have its own. It holds farlet's credentials, so memory comes first. */
export function hubFolders(owner: string): { name: string; inMemory: string; onDisk: string } {
  const name = `hub-${shortHash(owner, 16)}`;
  return { name, inMemory: memoryPath(sharedMemory, name), onDisk: join(owner, `hub-${shortHash(hostname())}`) };
}

/** farlet's side of a hub: it keeps one of this release alive, and tells it what to be. */
export class HubClient {
  /** Undefined while no hub answers. */
  status: HubStatus | undefined;
  /** Why none does. One loss is mended without a word. */
  trouble: string | undefined;
  /** The hub's own. */
  folder = "";
  readonly #options: HubClientOptions;
  #socket: Socket | undefined;
  /** Begins above those of any earlier farlet. */
  #revision = Math.round(uptime() * 1e6);
  #sent = 0;

  constructor(options: HubClientOptions) {
    this.#options = options;
    void this.#keep();
  }

  /** The hub has taken in all that it was to be told before the call that gave `revision`. */
  has(revision: number): boolean {
    return this.status !== undefined && this.status.revision >= revision;
  }

  /** The settings have changed. */
  update(): number {
    this.#revision++;
    this.#send();
    this.#options.changes.notify();
    return this.#revision;
  }

  /** Changes that come while the hub is busy share one message. */
  #send(): void {
    const isBusy = this.#sent > (this.status?.revision ?? 0);
    const settings = this.#socket && !isBusy && this.#sent < this.#revision && this.#options.settings();
    if (!settings) return;
    this.#sent = this.#revision;
    sendLine(this.#socket as Socket, { type: "configure", revision: this.#sent, ...settings });
  }

  async #keep(): Promise<void> {
    const { signal, changes } = this.#options;
    for (let failures = 0; !signal.aborted; await sleep(backoffMs({ initialMs: 20, maxMs: 5000 }, failures), signal)) {
      await changes.until(() => this.#options.settings(), Infinity, signal);
      if (signal.aborted) return;
      const began = performance.now();
      const failure = await this.#follow().then(() => "it ended", messageOf);
      failures = performance.now() - began > 10_000 ? 1 : failures + 1;
      [this.status, this.#socket, this.#sent] = [undefined, undefined, 0];
      const words = this.folder && readTail(join(this.folder, "hub.log"), 600).trim();
      this.trouble = failures > 2 ? `the hub does not run: ${words || failure}` : undefined;
      changes.notify();
    }
  }

  async #follow(): Promise<void> {
    const { signal, changes } = this.#options;
    const socket = await this.#open();
    const unfollow = onAbort(signal, () => socket.destroy());
    // On a full disk the hub of the last release serves on.
    const bundle = await this.#options.bundle().catch(() => undefined);
    if (signal.aborted) socket.destroy();
    this.#socket = socket;
    this.#send();
    await readLines<HubStatus>(socket, (status) => {
      // Its helpers go on, and the next hub adopts them.
      const holder = bundle && status.bundle !== bundle && lockHolder(this.folder, hubLock);
      if (holder) return void endProcess(holder);
      this.status = status;
      this.trouble = undefined;
      this.#send();
      changes.notify();
    });
    unfollow();
  }

  #makeFolder(): string {
    const { owner } = this.#options;
    const { name, inMemory, onDisk } = hubFolders(owner);
    if (isOurs(inMemory)) return inMemory;
    this.#options.requireOwner();
    mkdirSync(owner, { recursive: true, mode: 0o700 });
    if (whyNotForSecrets(sharedMemory) !== undefined) makeFolder(owner, onDisk, 0o700);
    return new MemoryFolder(sharedMemory, name, owner, onDisk).make();
  }

  async #open(): Promise<Socket> {
    const { owner, signal } = this.#options;
    const folder = (this.folder = this.#makeFolder());
    if (lockHolder(folder, hubLock)) return dialIn(folder, hubSocket);
    const bundle = await this.#options.bundle();
    const errors = openSync(join(folder, "hub.log"), "w", 0o600);
    const stdio = ["ignore", "ignore", errors] as const;
    const options = { detached: true, cwd: "/", env: {} };
    const child = spawn(process.execPath, [...nodeFlags, bundle, folder, owner], { ...options, stdio: [...stdio] });
    await once(child, "spawn").finally(() => closeSync(errors));
    child.unref();
    for (;;) {
      const hasEnded = child.exitCode !== null || child.signalCode !== null;
      try {
        return await dialIn(folder, hubSocket);
      } catch (error) {
        if (hasEnded) throw error;
      }
      await sleep(10, signal);
      signal.throwIfAborted();
    }
  }
}
