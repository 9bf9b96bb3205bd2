/** A site is where pods' files lie and Slurm's commands run. Whoever holds a `Site` needs no access of their own to either. */

import type { Duplex } from "node:stream";
import { dialPlace, type Place } from "../host/dial.ts";
import { ImageFolder, type ImageFolderOptions, type Images } from "../images/image-folder.ts";
import { readLog } from "../pods/supervisor/logs/log-reader.ts";
import type { Logger } from "../telemetry/log.ts";
import * as operations from "./operations.ts";

type Asynchronous<T> = {
  [Name in keyof T]: T[Name] extends (...args: infer Args) => infer Result
    ? (this: void, ...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** Arguments and results are plain data, since they may cross to another process. So does an error's `code` and `errno`. */
export interface Site extends Asynchronous<typeof operations> {
  images(options: ImageFolderOptions): Images;
  readLog: typeof readLog;
  /** Connects from the site's host. The signal ends the attempt, and later the connection. */
  dial(this: void, place: Place, signal: AbortSignal): Promise<Duplex>;
  /** It is reached over SSH, and shares neither files nor a network with farlet. */
  readonly isFar: boolean;
}

/** The site gave no answer, which says nothing of its files. What was asked may have been done, or may yet be. */
export class SiteError extends Error {
  override readonly name = "SiteError";
}

export interface SiteContext {
  log: Logger;
  /** Ends the site, and all that it is doing. */
  signal: AbortSignal;
}

export interface Call {
  /** Set for a method of an image folder. */
  images?: ImageFolderOptions;
  name: string;
  args: unknown[];
}

type Methods = Record<string, (...args: unknown[]) => unknown>;

/** Does what a call asks for, in this process. */
export function performer(context: SiteContext): (call: Call) => Promise<unknown> {
  const imageFolders = new Map<string, ImageFolder>();
  function imageFolder(options: ImageFolderOptions): ImageFolder {
    const folder = imageFolders.get(options.folder) ?? new ImageFolder(options, context);
    imageFolders.set(options.folder, folder);
    return folder;
  }
  return async ({ images, name, args }) => {
    const methods = (images ? imageFolder(images) : operations) as unknown as Methods;
    if (!methods[name]) throw new Error(`the site has no operation ${name}`);
    return methods[name](...args);
  };
}

/** A site whose operations become calls of `send`. */
export function siteOf(send: (call: Call) => Promise<unknown>, logs: Site["readLog"], dialFar?: Site["dial"]): Site {
  const sender = (images?: ImageFolderOptions): object =>
    new Proxy(
      {},
      // With a `then` it would pass for a promise.
      {
        get: (_, name: string) => (name === "then" ? undefined : (...args: unknown[]) => send({ images, name, args })),
      },
    );
  const own = { images: sender, readLog: logs, dial: dialFar ?? dialPlace, isFar: dialFar !== undefined };
  return Object.setPrototypeOf(own, sender()) as Site;
}

/** For folders whose hang would stop this process in any case, such as the state folder. It has no deadlines. */
export function inProcessSite(context: SiteContext): Site {
  return siteOf(performer(context), readLog);
}
