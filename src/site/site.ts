/** A site is where pods' files lie and Slurm's commands run. Whoever holds a `Site` needs no access of their own to either. */

import type { Duplex } from "node:stream";
import { obtain } from "../data/obtain.ts";
import { dialPlace, type Place } from "../host/dial.ts";
import { ImageFolder, type ImageFolderOptions, type Images } from "../images/image-folder.ts";
import { readLog } from "../pods/supervisor/logs/log-reader.ts";
import type { Logger } from "../telemetry/log.ts";
import * as operations from "./operations.ts";
import { ServedPods, type ServedPodsOptions } from "./pods/served-pods.ts";
import type { SiteOperations } from "./site-operations.ts";

export type SitePlace =
  /** With `atOnce`, the caller does not wait a round trip for the connection, and hears of a failure as its error. */
  | (Place & { atOnce?: boolean })
  /** A port of the site's loopback. The stream carries datagrams. */
  | { udp: number };

/** Arguments and results are plain data, since they may cross to another process. So does an error's `code` and `errno`. */
export interface Site extends SiteOperations {
  images(options: ImageFolderOptions): Images;
  pods(options: ServedPodsOptions): Pick<ServedPods, keyof ServedPods>;
  readLog: typeof readLog;
  /** Connects from the site's host. The signal ends the attempt, and later the connection. */
  dial(this: void, place: SitePlace, signal: AbortSignal): Promise<Duplex>;
  /** It is reached over SSH, and shares neither files nor a network with farlet. */
  readonly isFar: boolean;
  /** The same for sites that are reached in the same way, and so are on one host. */
  readonly way: string;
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
  /** One of these is set for a method of an image folder, or of a host's pods. */
  images?: ImageFolderOptions;
  pods?: ServedPodsOptions;
  name: string;
  args: unknown[];
}

type Methods = Record<string, (...args: unknown[]) => unknown>;

/** Does what a call asks for, in this process. */
export function performer(context: SiteContext): (call: Call) => Promise<unknown> {
  const [imageFolders, podFolders] = [new Map<string, ImageFolder>(), new Map<string, ServedPods>()];
  function receiverOf({ images, pods }: Call): object {
    if (images) return obtain(imageFolders, images.folder, () => new ImageFolder(images, context));
    if (pods)
      return obtain(podFolders, pods.folder, () => new ServedPods(pods, inProcessSite(context), context.signal));
    return operations;
  }
  return async (call) => {
    const [methods, { name, args }] = [receiverOf(call) as Methods, call];
    if (!methods[name]) throw new Error(`the site has no operation ${name}`);
    return methods[name](...args);
  };
}

/** A site whose operations become calls of `send`. */
export function siteOf(
  send: (call: Call) => Promise<unknown>,
  logs: Site["readLog"],
  far?: Pick<Site, "dial" | "way">,
): Site {
  const sender = (receiver?: Pick<Call, "images" | "pods">): object =>
    new Proxy(
      {},
      // With a `then` it would pass for a promise.
      {
        get: (_, name: string) =>
          name === "then" ? undefined : (...args: unknown[]) => send({ ...receiver, name, args }),
      },
    );
  const own = {
    images: (images: ImageFolderOptions) => sender({ images }),
    pods: (pods: ServedPodsOptions) => sender({ pods }),
    readLog: logs,
    isFar: far !== undefined,
    ...(far ?? { dial: dialPlace, way: "" }),
  };
  return Object.setPrototypeOf(own, sender()) as Site;
}

/** For folders whose hang would stop this process in any case, such as the state folder. It has no deadlines. */
export function inProcessSite(context: SiteContext): Site {
  return siteOf(performer(context), readLog);
}
