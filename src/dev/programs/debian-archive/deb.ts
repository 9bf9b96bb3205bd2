import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import type { Archive } from "./archive.ts";

const [magicBytes, headerBytes] = [8, 60];

/** Unpacks the files of a `.deb` whose paths, such as `./usr/bin/x`, are wanted. */
export async function unpackDeb(
  deb: string,
  into: string,
  wanted: (path: string) => boolean,
  archive: Archive,
): Promise<void> {
  const file = `${deb}.tar`;
  if (!existsSync(file)) {
    writeFileSync(`${file}.xz`, memberOf(deb, "data.tar.xz"));
    await archive.unxz(`${file}.xz`);
  }
  const { extract } = await import("tar");
  await extract({ file, cwd: into, strict: true, preserveOwner: false, filter: wanted });
}

/** A `.deb` is an `ar` archive. */
function memberOf(deb: string, name: string): Buffer {
  const data = readFileSync(deb);
  for (let at = magicBytes; at < data.length;) {
    const header = data.toString("latin1", at, (at += headerBytes));
    const size = Number(header.slice(48, 58));
    if (header.startsWith(name)) return data.subarray(at, at + size);
    at += size + (size % 2);
  }
  throw new Error(`${basename(deb)} has no ${name}`);
}
