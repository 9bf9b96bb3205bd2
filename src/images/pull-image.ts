import { createHash } from "node:crypto";
import { messageOf } from "../data/errors.ts";
import type { Login } from "./credentials.ts";
import type { ImageCache } from "./image-cache.ts";
import { pullerOf, type ImageRecord } from "./image-record.ts";
import type { Reference } from "./reference.ts";
import { downloadImage } from "./registry/download.ts";
import { chosenFrom, parseManifest } from "./registry/manifest.ts";
import { fetchManifest, type Remote } from "./registry/skopeo.ts";

export interface Source {
  reference: Reference;
  allowsHttp: boolean;
  /** Tried in turn. With none, the pull is anonymous. */
  logins: readonly Login[];
  silenceMs: number;
}

/** Where one pull runs, and the paths of its programs. */
export type Workplace = Pick<Remote, "skopeo" | "folder" | "signal"> & { mksquashfs: string };

const mostCauses = 3;

/** Asks the registry what a reference stands for, and brings that image into the cache unless it is there. */
export async function pullImage(workplace: Workplace, source: Source, cache: ImageCache): Promise<ImageRecord> {
  const { reference } = source;
  const { remote, digest, text } = await askInTurn(workplace, source);
  const id = `${reference.repository}@${digest}`;
  if (!cache.get(id)?.layers) {
    const chosen = chosenFrom(text);
    const manifest = parseManifest(chosen ? (await manifestAt(remote, `@${chosen}`)).text : text);
    const download = { remote, mksquashfs: workplace.mksquashfs, digest: chosen ?? digest, manifest };
    const downloadBytes = manifest.layers.reduce((sum, { size }) => sum + size, manifest.config.size);
    const blobs = manifest.layers.map((layer) => layer.digest);
    await cache.lend(blobs, remote.login, async (known) => {
      const staged = await downloadImage({ ...download, known });
      workplace.signal.throwIfAborted();
      cache.add(id, staged, downloadBytes);
    });
  }
  return cache.confirm(id, reference, [pullerOf(id, remote.login)]);
}

async function manifestAt(remote: Remote, suffix: string): Promise<{ digest: string; text: string }> {
  const bytes = await fetchManifest(remote, suffix);
  const algorithm = /^@(\w+):/.exec(suffix)?.[1];
  const digest = `${algorithm ?? "sha256"}:${createHash(algorithm ?? "sha256")
    .update(bytes)
    .digest("hex")}`;
  if (algorithm && suffix !== `@${digest}`) throw new Error(`its manifest has the wrong digest, ${digest}`);
  return { digest, text: bytes.toString() };
}

async function askInTurn(
  workplace: Workplace,
  { reference, allowsHttp, logins, silenceMs }: Source,
): Promise<{ remote: Remote; digest: string; text: string }> {
  const causes = new Set<string>();
  for (const login of logins.length > 0 ? logins : [undefined]) {
    for (const registry of addressesOf(reference.registry, allowsHttp)) {
      const remote = { ...workplace, registry, path: reference.path, allowsHttp, login, silenceMs };
      try {
        return { remote, ...(await manifestAt(remote, reference.suffix)) };
      } catch (error) {
        workplace.signal.throwIfAborted();
        causes.add(messageOf(error));
      }
    }
  }
  throw new Error([...causes].slice(-mostCauses).join("; "));
}

/** skopeo would take a host with neither dot nor port for a user of Docker Hub. */
export function addressesOf(registry: string, allowsHttp: boolean): string[] {
  if (registry.startsWith("[")) throw new Error("skopeo takes no IPv6 address: name the registry by a host name");
  if (/[.:]/.test(registry)) return [registry];
  return allowsHttp ? [`${registry}:443`, `${registry}:80`] : [`${registry}:443`];
}
