import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { gzipSync } from "node:zlib";
import { Header } from "tar";

export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** What the usual busybox image holds. The program must be linked statically. */
export function busyboxFiles(program) {
  const applets = execFileSync(program, ["--list"], { encoding: "utf8", timeout: 30_000 }).trim().split("\n");
  return {
    ...Object.fromEntries(applets.map((applet) => [`/bin/${applet}`, { link: "busybox" }])),
    "/bin/busybox": { content: readFileSync(program), mode: 0o755 },
    "/etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n",
    "/etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "/home/": {},
    "/root/": { mode: 0o700 },
    "/tmp/": { mode: 0o1777 },
    "/var/www/": {},
  };
}

/** The suite's IMAGE and IMAGE2, as the files that each adds to busybox. */
export const suiteImages = { "busybox:1": {}, "busybox:2": { "/etc/second": "2\n" } };

export const busyboxConfig = { Cmd: ["sh"], Env: ["PATH=/bin"] };

/**
 * An OCI image of one layer, whose digest depends on its content alone.
 * A file is its text or `{ content, mode, link, uid, gid }`, and a path that ends in a slash is a folder.
 */
export function makeImage(config, files) {
  const archive = tarOf(files);
  const layer = gzipSync(archive, { level: 1 });
  const rootfs = { type: "layers", diff_ids: [digestOf(archive)] };
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  const settings = Buffer.from(JSON.stringify({ architecture, os: "linux", config, rootfs }));
  const describe = (type, bytes) => ({
    mediaType: `application/vnd.oci.image.${type}`,
    digest: digestOf(bytes),
    size: bytes.length,
  });
  const manifest = {
    schemaVersion: 2,
    mediaType: "application/vnd.oci.image.manifest.v1+json",
    config: describe("config.v1+json", settings),
    layers: [describe("layer.v1.tar+gzip", layer)],
  };
  return { manifest, blobs: [layer, settings] };
}

function tarOf(files) {
  const entries = new Map();
  for (const [given, file] of Object.entries(files)) {
    const path = given.replace(/^\/+/, "");
    for (let parent = posix.dirname(path); parent !== "."; parent = posix.dirname(parent)) {
      if (!entries.has(`${parent}/`)) entries.set(`${parent}/`, {});
    }
    entries.set(path, typeof file === "string" ? { content: file } : file);
  }
  const blocks = [...entries.keys()]
    .sort((a, b) => (a < b ? -1 : 1))
    .flatMap((path) => tarEntry(path, entries.get(path)));
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

function tarEntry(path, { content = "", mode, link, uid = 0, gid = 0 }) {
  const type = link === undefined ? (path.endsWith("/") ? "Directory" : "File") : "SymbolicLink";
  const body = Buffer.from(content);
  mode ??= { File: 0o644, Directory: 0o755, SymbolicLink: 0o777 }[type];
  const header = new Header({
    path,
    type,
    mode,
    linkpath: link,
    size: body.length,
    uid,
    gid,
    mtime: new Date(0),
  });
  if (header.encode()) throw new Error(`${path} does not fit in a plain tar header`);
  return [header.block, body, Buffer.alloc(-body.length & 511)];
}
