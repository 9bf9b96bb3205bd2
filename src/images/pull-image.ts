import { messageOf } from "../data/errors.ts";
import { adoptRootfs } from "./adopt-rootfs.ts";
import type { Login } from "./credentials.ts";
import { fetchImage, type Remote, resolveDigest } from "./fetch-image.ts";
import type { CachedImage, ImageCache } from "./image-cache.ts";
import { Layout, type Manifest } from "./layout.ts";
import type { Reference } from "./reference.ts";
import type { PullEnvironment } from "./run-apptainer.ts";
import { unpackImage } from "./unpack-image.ts";

export interface Source {
  reference: Reference;
  allowsHttp: boolean;
  /** Tried in turn. With none, the pull is anonymous. */
  logins: readonly Login[];
  silenceMs: number;
}

const mostCauses = 3;

/** What a registry gave to one login: an image that we have, or the blobs of a new one. */
type Found = { login: Login | undefined } & ({ image: CachedImage } | { id: string; manifest: Manifest });

/** Asks the registry what a reference stands for, and brings that image into the cache unless it is there. */
export async function pullImage(workplace: PullEnvironment, source: Source, cache: ImageCache): Promise<CachedImage> {
  const found = await askInTurn(workplace, source, cache);
  const { id } = "image" in found ? found.image : await install(workplace, found.id, found.manifest, cache);
  return cache.confirm(id, source.reference, found.login);
}

async function askInTurn(workplace: PullEnvironment, source: Source, cache: ImageCache): Promise<Found> {
  const { reference, allowsHttp, logins, silenceMs } = source;
  const causes = new Set<string>();
  for (const login of logins.length > 0 ? logins : [undefined]) {
    for (const registry of addressesOf(reference.registry, allowsHttp)) {
      const remote = { repository: `docker://${registry}/${reference.path}`, allowsHttp, login, silenceMs };
      try {
        return await ask(workplace, remote, reference, cache);
      } catch (error) {
        workplace.signal.throwIfAborted();
        causes.add(messageOf(error));
      }
    }
  }
  throw new Error([...causes].slice(-mostCauses).join("; "));
}

async function ask(
  workplace: PullEnvironment,
  remote: Remote,
  reference: Reference,
  cache: ImageCache,
): Promise<Found> {
  const { login } = remote;
  const resolved = await resolveDigest(workplace, remote, reference.suffix);
  const digest = reference.digest ?? resolved;
  const present = resolved && cache.get(`${reference.repository}@${digest}`);
  if (present) return { login, image: present };

  // By digest, which Apptainer checks, since the tag may move meanwhile.
  const manifest = await fetchImage(workplace, remote, digest ? `@${digest}` : reference.suffix);
  const id = `${reference.repository}@${digest ?? manifest.digest}`;
  const image = cache.get(id);
  return image ? { login, image } : { login, id, manifest };
}

async function install(
  workplace: PullEnvironment,
  id: string,
  manifest: Manifest,
  cache: ImageCache,
): Promise<CachedImage> {
  const config = await new Layout(workplace.folder).configOf(manifest);
  const rootfs = await unpackImage(workplace, manifest);
  const bytes = await adoptRootfs(rootfs, workplace.signal);
  const downloadBytes = manifest.layers.reduce((sum, { size }) => sum + size, manifest.config.size);
  workplace.signal.throwIfAborted();
  return cache.add({ id, config, bytes, downloadBytes, pulledBy: [] }, rootfs);
}

/** Apptainer would take a host with neither dot nor port, such as `localhost`, for a user of Docker Hub. */
export function addressesOf(registry: string, allowsHttp: boolean): string[] {
  if (/[.:]/.test(registry)) return [registry];
  return allowsHttp ? [`${registry}:443`, `${registry}:80`] : [`${registry}:443`];
}
