/** The kit is all that farlet needs at a site: Node.js, the helper programs and its own two. Each part is named by its hash. */

import { createHash } from "node:crypto";
import { createReadStream, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { Readable } from "node:stream";
import { ignoringErrors } from "../../data/errors.ts";
import { readReplaceable } from "../../host/files.ts";
import { helpers, siteNodejs } from "../../host/helpers/pins.ts";
import { cacheDir, prefixOf } from "../../host/program-cache.ts";
import type { Software } from "../../host/software.ts";

export interface Part {
  /** Of its folder or file at the site. */
  name: string;
  sha256: string;
  bytes: number;
  /** Set for an archive of an installed piece of software. */
  software?: { prefix: string; files: number };
  read(from: number): Readable;
}

/** Lies beside an archive, and is written after it. */
export interface ArchiveRecord {
  version: 1;
  sha256: string;
  bytes: number;
  /** All that are no folders. */
  files: number;
}

export interface Kit {
  nodejs: Part;
  link: Part;
  site: Part;
  /** With those three. */
  parts: Part[];
}

export const kitSoftware: Software[] = [siteNodejs, ...helpers];
/** What conda-forge's Node.js needs. */
export const oldestGlibc = { major: 2, minor: 28 };

export function archiveOf(software: Software, env: NodeJS.ProcessEnv): { path: string; record: string } {
  const stem = join(cacheDir(env), "archives", basename(prefixOf(software, env)));
  return { path: `${stem}.tar.gz`, record: `${stem}.json` };
}

/** Undefined unless it is packed and whole. */
export function packedPart(software: Software, env: NodeJS.ProcessEnv): Part | undefined {
  const [{ path, record }, prefix] = [archiveOf(software, env), basename(prefixOf(software, env))];
  const packed = readReplaceable<ArchiveRecord>(record, 1);
  if (!packed || ignoringErrors(() => statSync(path).size) !== packed.bytes) return undefined;
  const { sha256, bytes, files } = packed;
  const name = `${prefix}-${sha256.slice(0, 16)}`;
  return { name, sha256, bytes, software: { prefix, files }, read: (start) => createReadStream(path, { start }) };
}

function bundlePart(program: "link" | "site"): Part {
  const code = readFileSync(createRequire(import.meta.url).resolve(`#${program}-bundle`));
  const sha256 = createHash("sha256").update(code).digest("hex");
  const name = `${program}-${sha256.slice(0, 16)}.cjs`;
  return { name, sha256, bytes: code.length, read: (from) => Readable.from([code.subarray(from)]) };
}

/** The pod network's programs are in it if they were set up. */
export function readKit(env: NodeJS.ProcessEnv): Kit {
  const [nodejs, ...others] = kitSoftware.map((software) => packedPart(software, env));
  if (!nodejs) throw new Error(`the programs for the site are not in ${cacheDir(env)}: run "farlet setup -c FILE"`);
  const [link, site] = [bundlePart("link"), bundlePart("site")];
  return { nodejs, link, site, parts: [nodejs, link, site, ...others.flatMap((part) => part ?? [])] };
}
