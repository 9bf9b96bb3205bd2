/** Packs installed programs, for sites that are reached over SSH. */

import { execFile } from "node:child_process";
import { createWriteStream, mkdirSync, renameSync, statSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { create } from "tar";
import { writeFileAtomic } from "../../host/files.ts";
import { prefixOf } from "../../host/program-cache.ts";
import type { Software } from "../../host/software.ts";
import { sha256OfFile } from "../../images/incoming.ts";
import { archiveOf, type ArchiveRecord, packedPart } from "../../site/ssh/kit.ts";
import { withCacheLocked } from "./cache-lock.ts";
import { findPrograms } from "./find.ts";
import type { Search } from "./search.ts";

/** Headers, manuals and what only a compiler links. A site's quota counts bytes and files. */
const unneeded = /^\.\/(include|share|man|conda-meta|lib\/(node_modules|pkgconfig|cmake|icu|lib\w+san\.so.*|.*\.a))$/;

/**
 * Some libraries have their folder's path in them, and load settings or programs from there. At the site that path
 * could be anybody's, so the copy has one of the same length that nobody can make.
 */
async function copyWithoutPath(prefix: string, copy: string): Promise<void> {
  const [own, none] = [Buffer.from(prefix), "/proc/0".padEnd(Buffer.byteLength(prefix), "/")];
  await promisify(execFile)("cp", ["-al", prefix, copy]);
  for (const entry of await readdir(copy, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    const content = entry.isFile() ? await readFile(path) : undefined;
    if (!content?.includes(own)) continue;
    for (let at; (at = content.indexOf(own)) >= 0;) content.write(none, at);
    writeFileAtomic(path, content, statSync(path).mode);
  }
}

async function pack(software: Software, scratch: string, { env, signal }: Search): Promise<void> {
  const [{ path, record }, partial] = [archiveOf(software, env), join(scratch, "archive")];
  const cwd = join(scratch, software.name);
  await copyWithoutPath(prefixOf(software, env), cwd);
  let files = 0;
  const archive = create(
    {
      cwd,
      gzip: { level: 1 },
      portable: true,
      noMtime: true,
      filter(name, stats): boolean {
        if (unneeded.test(name)) return false;
        if (!("isDirectory" in stats && stats.isDirectory())) files++;
        return true;
      },
    },
    ["."],
  );
  await pipeline(archive, createWriteStream(partial, { mode: 0o644, flush: true }), { signal });
  const sha256 = await sha256OfFile(partial);
  mkdirSync(dirname(path), { recursive: true, mode: 0o755 });
  renameSync(partial, path);
  const packed: ArchiveRecord = { version: 1, sha256, bytes: statSync(path).size, files };
  writeFileAtomic(record, JSON.stringify(packed), 0o644);
}

/** Installs each into the cache, whatever this host has on `PATH`, and packs it. */
export async function packPrograms(wanted: Software[], search: Search): Promise<void> {
  const isMissing = (software: Software): boolean => !packedPart(software, search.env);
  const missing = wanted.filter(isMissing).map((software) => ({ ...software, cacheFirst: true }));
  if (missing.length === 0) return;
  await findPrograms(missing, { ...search, binDir: "" });
  await withCacheLocked(search, async (scratch) => {
    for (const software of missing.filter(isMissing)) {
      search.progress(`Packing ${software.name} for the site`, "step");
      await pack(software, scratch, search);
    }
  });
}
