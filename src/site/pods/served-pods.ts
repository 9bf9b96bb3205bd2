/** The pods of a host beyond SSH. Their supervisors are followed in the site's process, and farlet fetches the news. */

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { Changes, inSeconds } from "../../async/changes.ts";
import type { SiteOperations } from "../site-operations.ts";
import { HostPods } from "./host-pods.ts";
import type { PodHooks } from "./supervised-pod.ts";

export interface ServedPodsOptions {
  /** The entry's own. */
  folder: string;
  /** Several hosts may answer to one name of SSH's, and share the folder. */
  hostname: string;
  /** That of pods on the host's network. */
  hostIP: string;
  /** The supervisor's program. */
  bundle: string;
}

export type NewsHooks = Pick<PodHooks, "report" | "resync" | "event" | "backsOff" | "apiCallWaits">;

export type NewsItem = { [Name in keyof NewsHooks]: [Name, ...Parameters<NewsHooks[Name]>] }[keyof NewsHooks];

/** `count` items have come up since the process `run` began. */
export interface Position {
  run: string;
  count: number;
}

const longestWaitSeconds = 600;

/** Its presence says that the folder is mounted. */
export function markOf(folder: string): string {
  return join(folder, "owner.json");
}

export class ServedPods {
  readonly #pods: HostPods;
  readonly #changes = new Changes();
  readonly #position: Position = { run: randomUUID(), count: 0 };
  /** The last ones, which farlet is not known to have. */
  #items: NewsItem[] = [];

  constructor(options: ServedPodsOptions, site: SiteOperations, signal: AbortSignal) {
    const { folder, hostIP, bundle } = options;
    if (hostname() !== options.hostname)
      throw new Error(`this node's pods are on ${options.hostname}, but SSH has led to ${hostname()}`);
    this.#pods = new HostPods(join(folder, "pods"), async () => bundle, {
      site,
      signal,
      hostIP,
      requireStateDir(): void {
        if (!existsSync(markOf(folder)))
          throw new Error(
            `the work folder ${folder} is not there: mount it again, or if it was deleted, restart farlet`,
          );
      },
      report: (...args) => this.#add(["report", ...args]),
      resync: (...args) => this.#add(["resync", ...args]),
      event: (...args) => this.#add(["event", ...args]),
      backsOff: (...args) => this.#add(["backsOff", ...args]),
      apiCallWaits: (...args) => this.#add(["apiCallWaits", ...args]),
    });
  }

  /** Calls a method of `HostPods`. The position is that of the news which came up before it ended. */
  async call(name: keyof HostPods, ...args: unknown[]): Promise<Position & { value: unknown }> {
    const value: unknown = await Reflect.apply(this.#pods[name], this.#pods, args);
    return { ...this.#position, value };
  }

  /** Gives what has come up since `known`, and waits for something unless that is of another process. */
  async news(known: Position, signal: AbortSignal): Promise<Position & { items: NewsItem[] }> {
    if (known.run === this.#position.run) {
      this.#items = this.#items.slice(this.#items.length - (this.#position.count - known.count));
      await this.#changes.until(() => this.#items.length > 0, inSeconds(longestWaitSeconds), signal);
    }
    return { ...this.#position, items: [...this.#items] };
  }

  #add(item: NewsItem): void {
    this.#items.push(item);
    this.#position.count++;
    this.#changes.notify();
  }
}
