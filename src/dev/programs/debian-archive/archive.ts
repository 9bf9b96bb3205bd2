/** Debian's archive, read without apt. A pinned key signs the index's sum, and the index has each package's sum. */

import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { mirrorOr } from "../../../host/releases.ts";
import { download, downloadChecked, mebibyte } from "../download.ts";
import type { Search } from "../search.ts";
import { signedText } from "./signature.ts";

const suite = "trixie";
/** "Debian Stable Release Key (13/trixie)", 41587F7DB8C774BCCF131416762F67A0B2C39DE4. It signs each point release. */
const releaseKey = "465875397f3828f25179d00ffcced6c4f144b615b2a40a7c9ef79d161a9a5f4a";

export interface Archive {
  arch: string;
  /** Keeps the downloads, since programs share their libraries. */
  scratch: string;
  /** Replaces `FILE.xz` with `FILE`. */
  unxz(path: string): Promise<void>;
}

interface Package {
  file: string;
  sha256: string;
}

/** The paths of the checked `.deb` files of a package, and of all the libraries that it needs. */
export async function fetchPackages(name: string, archive: Archive, search: Search): Promise<string[]> {
  const base = mirrorOr(search.env.FARLET_DEBIAN_MIRROR, "https://deb.debian.org/debian");
  const paths: string[] = [];
  for (const { file, sha256 } of withLibraries(name, await fetchIndex(base, archive, search))) {
    const path = join(archive.scratch, basename(file));
    if (!existsSync(path)) await downloadChecked(`${base}/${file}`, { sha256, from: "Debian's index" }, path, search);
    paths.push(path);
  }
  return paths;
}

async function fetchIndex(base: string, archive: Archive, search: Search): Promise<string> {
  const path = join(archive.scratch, "Packages");
  if (!existsSync(path)) {
    const [url, index] = [`${base}/dists/${suite}/InRelease`, `main/binary-${archive.arch}/Packages.xz`];
    const chunks: Uint8Array[] = [];
    await download(url, { limitBytes: 4 * mebibyte, onChunk: (chunk) => void chunks.push(chunk) }, search);
    const release = signedText(Buffer.concat(chunks).toString(), releaseKey);
    if (release === undefined) throw new Error(`${url} is not signed by the release key of Debian ${suite}`);
    requireUnexpired(release, url);
    const sha256 = new RegExp(`^ ([0-9a-f]{64}) +\\d+ ${index}$`, "m").exec(release)?.[1];
    if (!sha256) throw new Error(`${url} has no checksum for ${index}`);
    await downloadChecked(`${base}/dists/${suite}/${index}`, { sha256, from: url }, `${path}.xz`, search);
    await archive.unxz(`${path}.xz`);
  }
  return `\n${readFileSync(path, "latin1")}\n`;
}

/** A mirror could otherwise go on serving an old index, with the faults that have been mended since. */
export function requireUnexpired(release: string, url: string, nowMs = Date.now()): void {
  const until = /^Valid-Until:(.*)$/im.exec(release)?.[1]?.trim();
  if (until === undefined || nowMs <= Date.parse(until)) return;
  if (Number.isNaN(Date.parse(until))) throw new Error(`${url} has a Valid-Until that is no date: "${until}"`);
  throw new Error(
    `${url} expired on ${until}: check this host's clock, or set FARLET_DEBIAN_MIRROR to a current mirror`,
  );
}

function withLibraries(name: string, index: string): Package[] {
  const names = new Set([name]);
  const packages: Package[] = [];
  for (const next of names) {
    const start = index.indexOf(`\nPackage: ${next}\n`);
    const stanza = start < 0 ? "" : index.slice(start, index.indexOf("\n\n", start));
    const field = (key: string): string => new RegExp(`^${key}: (.*)`, "m").exec(stanza)?.[1] ?? "";
    if (!stanza) throw new Error(`Debian ${suite} has no package ${next}`);
    packages.push({ file: field("Filename"), sha256: field("SHA256") });
    for (const needed of `${field("Pre-Depends")},${field("Depends")}`.split(",")) {
      const library = /^ ?(z?lib[^\s:]+)/.exec(needed)?.[1];
      if (library) names.add(library);
    }
  }
  return packages;
}
