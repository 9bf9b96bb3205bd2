import { createReadStream } from "node:fs";
import { mkdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createGunzip } from "node:zlib";
import { readBounded } from "../../async/read-bounded.ts";
import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import type { InstallRequest } from "../protocol/wire.ts";
import { checkIntegrity } from "./integrity.ts";

const downloadMs = 60_000;
const largestDownloadMiB = 64;
const largestUnpackedMiB = 256;
const mostFiles = 50_000;

/** Puts a module into its empty folder, and gives the file to import. */
export async function load(
  { bizUrl, integrity }: InstallRequest,
  folder: string,
  signal: AbortSignal,
): Promise<string> {
  const content = await withDeadline(downloadMs, signal, (limited) => download(bizUrl, limited)).catch(
    (error: unknown) => {
      throw new Error(`cannot fetch the module: ${messageOf((error instanceof TypeError && error.cause) || error)}`);
    },
  );
  if (integrity !== undefined) checkIntegrity(content, integrity);
  const entry = join(folder, "module.mjs");
  if (content[0] === 0x1f && content[1] === 0x8b) {
    await unpack(content, folder).catch((error: unknown) => {
      throw new Error(`cannot unpack the module: ${messageOf(error)}`);
    });
    // Node.js itself then follows the package's `exports` or `main`, in the worker, whose caches end with it.
    await writeFile(entry, 'export * from "biz";\n');
  } else {
    await writeFile(entry, content);
  }
  return entry;
}

/** No message quotes an HTTP URL, whose query may be a secret. */
async function download(location: string, signal: AbortSignal): Promise<Buffer> {
  const url = URL.canParse(location) ? new URL(location) : undefined;
  if (url?.protocol === "file:") {
    if (!(await stat(url)).isFile()) throw new Error(`${url.pathname} is not a regular file`);
    return readBounded(createReadStream(url, { signal }), largestDownloadMiB, "it");
  }
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw new Error("its URL must be file:, http: or https:");
  if (url.username || url.password) throw new Error("its URL must hold no user or password");
  const response = await fetch(url, { signal });
  if (response.ok && response.body) return readBounded(response.body, largestDownloadMiB, "it");
  await response.body?.cancel();
  throw new Error(`${url.host} answered ${response.status}`);
}

async function unpack(content: Buffer, folder: string): Promise<void> {
  const { extract } = await import("tar");
  const file = join(folder, "module.tar");
  const cwd = join(folder, "node_modules", "biz");
  const archive = await readBounded(createGunzip().end(content), largestUnpackedMiB, "its content");
  // tar would inflate a second layer, past the limit.
  if (archive.toString("latin1", 257, 262) !== "ustar" || archive[0] === 0x1f || archive[1] === 0xb5) {
    throw new Error("it is not a tar archive");
  }
  await writeFile(file, archive);
  await mkdir(cwd, { recursive: true });
  // Noted and not thrown, so that nothing still writes when the folder is removed.
  let problem: string | undefined;
  let files = 0;
  await extract({
    file,
    cwd,
    strip: 1,
    preserveOwner: false,
    onwarn: (_code, message) => (problem ??= message),
    filter(path, entry) {
      if (++files > mostFiles) problem ??= `it has more than ${mostFiles} files`;
      if (path.startsWith("/") || path.split("/").includes("..")) problem ??= `${path} leads out of the package`;
      if (!("type" in entry) || !["File", "Directory"].includes(entry.type)) problem ??= `${path} is no file or folder`;
      return problem === undefined;
    },
  });
  if (problem !== undefined) throw new Error(problem);
  await rm(file);
}
