import { chmodSync, mkdirSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import type { ReleaseFile, Software } from "../../host/software.ts";
import { download, downloadChecked, mebibyte, unpack } from "./download.ts";
import type { Search } from "./search.ts";

const architectures: Partial<Record<string, "amd64" | "arm64">> = { x64: "amd64", arm64: "arm64" };

/** Nothing is unpacked, or made executable, before its checksum has been compared. */
export async function installFromRelease(
  software: Software,
  { prefix, scratch }: { prefix: string; scratch: string },
  search: Search,
): Promise<void> {
  const arch = architectures[process.arch];
  if (!arch || !software.release) throw new Error(`there is none for ${process.arch}`);
  mkdirSync(join(prefix, "bin"), { recursive: true, mode: 0o755 });
  for (const file of software.release(arch, search.env)) {
    let path = join(scratch, basename(file.url));
    await downloadChecked(
      file.url,
      { sha256: await publishedChecksum(file, search), from: file.checksumUrl },
      path,
      search,
    );
    if (file.member !== undefined) path = await unpack(path, file.member, scratch);
    chmodSync(path, 0o755);
    renameSync(path, join(prefix, "bin", file.program));
  }
}

/** The SHA-256 sum of the file `name`, from a bare sum or from a list as `sha256sum` prints it. */
export function findChecksum(text: string, name: string): string | undefined {
  const lines = text.trim().split("\n");
  for (const line of lines) {
    const [, sum, file] = /^([0-9a-f]{64})(?:\s+\*?(?:\.\/)?(.+))?$/i.exec(line.trim()) ?? [];
    if (file === name || (file === undefined && lines.length === 1)) return sum?.toLowerCase();
  }
  return undefined;
}

async function publishedChecksum({ url, checksumUrl }: ReleaseFile, search: Search): Promise<string> {
  const name = basename(url);
  const sums: Uint8Array[] = [];
  await download(checksumUrl, { limitBytes: mebibyte, onChunk: (chunk) => void sums.push(chunk) }, search);
  const expected = findChecksum(Buffer.concat(sums).toString(), name);
  if (expected === undefined) throw new Error(`${checksumUrl} has no checksum for ${name}`);

  return expected;
}
