import { uptime } from "node:os";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { z } from "zod";
import { childController } from "../../../async/abort.ts";
import type { Changes } from "../../../async/changes.ts";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { type Site, SiteError } from "../../../site/site.ts";
import { nodeFlags } from "../../../site/spawn.ts";
import { hubLog, hubSocket, readLines, sendLine, type HubConfig, type HubStatus } from "../../protocol/hub.ts";
import type { Whereabouts } from "./hub-whereabouts.ts";

export type HubSettings = Omit<HubConfig, "type" | "revision">;

export interface HubClientOptions {
  /** Where the hub runs. */
  site: Site;
  /** In the entry's own folder there, which has the hub's program too. */
  owner: string;
  requireOwner(): void | Promise<void>;
  whereabouts(): Promise<Whereabouts>;
  /** A hub has answered. The signal aborts when it is lost. */
  reached?(folder: string, signal: AbortSignal): void;
  bundle(): Promise<string>;
  /** Undefined while the hub is to be left as it is. */
  settings(): HubSettings | undefined;
  changes: Changes;
  signal: AbortSignal;
}

const linkRetryMs = 500;

/** Beyond SSH, whoever has the site's account may speak for the hub. */
const hubStatus: z.ZodType<HubStatus> = z.object({
  bundle: z.string(),
  revision: z.number(),
  ready: z.boolean(),
  trouble: z.string().optional(),
  port: z.int().min(0).max(65_535).optional(),
  heard: z.array(z.string()).optional(),
});

/** farlet's side of a hub: it keeps one of this release alive, and tells it what to be. */
export class HubClient {
  /** Undefined while no hub answers. */
  status: (HubStatus & { whereabouts: Whereabouts }) | undefined;
  /** Why none does. One loss is mended without a word. */
  trouble: string | undefined;
  /** The hub's own. */
  folder = "";
  readonly #options: HubClientOptions;
  #socket: Duplex | undefined;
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
    sendLine(this.#socket as Duplex, { type: "configure", revision: this.#sent, ...settings });
  }

  async #keep(): Promise<void> {
    const { site, signal, changes } = this.#options;
    for (let failures = 0; !signal.aborted; await sleep(backoffMs({ initialMs: 20, maxMs: 5000 }, failures), signal)) {
      await changes.until(() => this.#options.settings(), Infinity, signal);
      if (signal.aborted) return;
      const [began, following] = [performance.now(), childController(signal)];
      const failure = await this.#follow(following.signal).then(
        () => new Error("it ended"),
        (error: unknown) => error,
      );
      following.abort();
      const hadAnswered = this.status !== undefined;
      [this.status, this.#socket, this.#sent] = [undefined, undefined, 0];
      // A link that is lost says nothing of the hub beyond it, and the node tells of that already.
      const isLinkLost = failure instanceof SiteError || (site.isFar && hadAnswered && !(await this.#hasEnded()));
      failures = isLinkLost ? 0 : performance.now() - began > 10_000 ? 1 : failures + 1;

      const isTrouble = failures > 2;
      const words = isTrouble && this.folder && (await site.readTail(join(this.folder, hubLog), 600).catch(() => ""));
      this.trouble = isTrouble ? `the hub does not run: ${(words || "").trim() || messageOf(failure)}` : undefined;
      changes.notify();
      if (isLinkLost) await sleep(linkRetryMs, signal);
    }
  }

  async #hasEnded(): Promise<boolean> {
    const { site, owner } = this.#options;
    return (await site.findHub(owner).catch(() => "unknown")) === undefined;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { site, owner, changes } = this.#options;
    const folder = (this.folder = (await site.findHub(owner)) ?? (await this.#launch(signal)));
    const whereabouts = await this.#options.whereabouts();
    // On a full disk the hub of the last release serves on.
    const bundle = await this.#options.bundle().catch(() => undefined);
    const socket = await site.dial({ folder, name: hubSocket }, signal);
    this.#socket = socket.once("end", () => socket.destroy());
    this.#send();
    await readLines(socket, (line) => {
      const status = hubStatus.safeParse(line).data;
      if (!status) return void socket.destroy();
      if (bundle && status.bundle !== bundle) return void site.endHub(folder).catch(() => socket.destroy());
      if (!this.status) this.#options.reached?.(folder, signal);
      this.status = { ...status, whereabouts };
      this.trouble = undefined;
      this.#send();
      changes.notify();
    });
  }

  async #launch(signal: AbortSignal): Promise<string> {
    const { site, owner } = this.#options;
    await this.#options.requireOwner();
    return site.launchHub(owner, [...nodeFlags, await this.#options.bundle()], signal);
  }
}
