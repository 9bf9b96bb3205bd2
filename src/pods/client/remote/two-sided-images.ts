/** The images of a site beyond SSH. Each is pulled on the side that reaches its registry, and ends in the site's cache. */

import { createReadStream } from "node:fs";
import { sleep, withDeadline } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { obtain } from "../../../data/obtain.ts";
import { ImageFolder, type ImageFolderOptions, type Images, type PortableImage } from "../../../images/image-folder.ts";
import { sha256OfFile } from "../../../images/incoming.ts";
import { allowsHttp, splitPort } from "../../../images/reference.ts";
import { type Site, type SiteContext, SiteError } from "../../../site/site.ts";

type Pull = Images["pull"];

const chunkBytes = 256 * 1024;
/** Enough for a fast link that is long, and few enough to let other calls through on a slow one. */
const chunksInFlight = 4;
const probeMs = 2000;
const resumeMs = 1000;

/** The registry gave no answer, so the other side may get one. */
export function isOutOfReach(cause: string): boolean {
  return /dial (tcp|udp)|proxyconnect|no such host|timeout|connection reset|sent nothing|x509:|: EOF/i.test(cause);
}

async function reaches(site: Site, registry: string, signal: AbortSignal): Promise<boolean> {
  const { host, port } = splitPort(registry === "docker.io" ? "registry-1.docker.io" : registry);
  const probing = withDeadline(probeMs, signal, (limited) => site.dial({ host, port: Number(port || 443) }, limited));
  return probing.then(
    (connection) => Boolean(connection.destroy()),
    () => false,
  );
}

/** `near` is the folder of farlet's own host in which images wait for their way to the site. */
export function twoSidedImages(site: Site, options: ImageFolderOptions, near: string, context: SiteContext): Images {
  const far = site.images(options);
  let nearFolder: ImageFolder | undefined;
  /** By image. One goes at a time, since two may share a layer. */
  const transfers = new Map<string, Promise<void>>();
  let lastTransfer: Promise<unknown> = Promise.resolve();

  async function sendLayer(path: string, sum: string): Promise<void> {
    // Chunks land in any order, so the last ones may have gaps between them.
    let position = Math.max(0, (await far.beginLayer(sum)) - chunksInFlight * chunkBytes);
    const sending: Promise<void>[] = [];
    for await (const chunk of createReadStream(path, { start: position, highWaterMark: chunkBytes })) {
      const sent = far.receiveLayer(sum, position, chunk as Buffer);
      sent.catch(() => {});
      position += (chunk as Buffer).length;
      if (sending.push(sent) === chunksInFlight) await sending.shift();
    }
    await Promise.all(sending);
  }

  async function transfer(image: PortableImage): Promise<void> {
    const sums: Record<string, string> = {};
    for (const name of await far.lackingLayers(image.layers)) {
      const { file = "" } = image.layers.find((layer) => layer.name === name) ?? {};
      await sendLayer(file, (sums[name] = await sha256OfFile(file)));
    }
    await far.takeImage(image, sums);
  }

  /** A cut link only delays it. */
  async function persist(work: () => Promise<void>): Promise<void> {
    for (; ; await sleep(resumeMs, context.signal)) {
      context.signal.throwIfAborted();
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof SiteError)) throw error;
      }
    }
  }

  function openNear(): ImageFolder {
    const folder = new ImageFolder({ ...options, folder: near, keepsTrees: false }, context);
    // A farlet that stopped during a transfer has left its pin.
    folder.retain([]).catch(() => {});
    return folder;
  }

  const pullNear: Pull = async (user, source, mustBeFresh, signal) => {
    const folder = (nearFolder ??= openNear());
    // Its own name, since a pod's containers are pulled for side by side.
    const holder = { ...user, uid: `${user.uid}-${user.container}` };
    const { image, queuedMs } = await folder.pull(holder, source, mustBeFresh, signal);
    const portable = await folder.portable(image.id);
    const sending = obtain(transfers, image.id, () => {
      const turn = lastTransfer.then(() => persist(() => transfer(portable))).finally(() => transfers.delete(image.id));
      lastTransfer = turn.catch(() => {});
      return turn;
    });
    void Promise.allSettled([sending])
      .then(() => folder.release(holder.uid))
      .catch(() => {});
    await withDeadline(Infinity, signal, () => sending);
    return { image: await far.pinTaken(user, source.reference, portable), queuedMs };
  };

  const pull: Pull = async (...request) => {
    const [, { reference }, , signal] = request;
    // The site's loopback is another than the user meant, and any account there may listen on it.
    if (allowsHttp(reference.registry, [])) return pullNear(...request);
    const sides: [string, Pull][] = [
      ["at the site", far.pull],
      ["on farlet's host", pullNear],
    ];
    if (!(await reaches(site, reference.registry, signal))) sides.reverse();
    const causes: string[] = [];
    for (const [side, pullThere] of sides) {
      try {
        return await pullThere(...request);
      } catch (error) {
        if (causes.push(`${side}: ${messageOf(error)}`) === 1 && !isOutOfReach(messageOf(error))) throw error;
        signal.throwIfAborted();
      }
    }
    throw new Error(causes.join("; "));
  };

  return Object.setPrototypeOf({ pull }, far) as Images;
}
