import { execFileSync } from "node:child_process";
import {
  existsSync,
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { Header, Pax } from "tar";
import { describe, expect, test } from "vitest";
import { digestOf } from "../../../conformance/images/image.js";
import { findHelper } from "../../../src/host/helpers/find.ts";
import { within } from "../../../src/images/layers/layer-plan.ts";
import { treeOf as sealedTree } from "../../../src/pods/supervisor/runtimes/apptainer/root/trees.ts";
import { eventually } from "../../support/eventually.ts";
import type { Layer } from "../../support/images.ts";
import { useStores } from "./store-fixture.ts";

const stores = useStores();

interface Entry {
  path: string;
  type?: "Directory" | "SymbolicLink" | "Link" | "CharacterDevice";
  text?: string;
  linkpath?: string;
  mode?: number;
}

function archiveOf(entries: Entry[]) {
  const blocks = entries.flatMap(({ text = "", mode = 0o755, ...entry }) => {
    const fields = { type: "File" as const, ...entry, mode, size: text.length, uid: 0, gid: 0, mtime: new Date(1e6) };
    const header = new Header(fields);
    const pax = header.encode() ? [new Pax(fields).encode()] : [];
    return [...pax, header.block as Buffer, Buffer.from(text), Buffer.alloc(-text.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

const layerOf = (archive: Buffer): Layer => ({ blob: gzipSync(archive), diffId: digestOf(archive) });

/** A file is its text, a symlink `-> target`, and a folder its mode. */
function listing(root: string, folder = ""): Record<string, string | number> {
  const entries = readdirSync(join(root, folder)).flatMap((name) => {
    const path = join(folder, name);
    const stats = lstatSync(join(root, path));
    if (stats.isDirectory()) return [[path, stats.mode & 0o7777], ...Object.entries(listing(root, path))];
    return [[path, stats.isFile() ? readFileSync(join(root, path), "utf8") : `-> ${readlinkSync(join(root, path))}`]];
  });
  return Object.fromEntries(entries);
}

let count = 0;
async function treeOf(store: ReturnType<typeof stores.open>, layers: Layer[]) {
  const name = `tree-${count++}`;
  const { reference } = await stores.registry.pushLayers(name, layers);
  return listing((await store.image(name, reference, { flat: true })).content.rootfs ?? "");
}

describe.concurrent("a layer", () => {
  const whole = archiveOf([{ path: "a", text: "x".repeat(5000) }]);
  const bad: [string, Layer, string][] = [
    ["whose compression is cut short", { ...layerOf(whole), blob: gzipSync(whole).subarray(0, -20) }, "truncated"],
    ["whose archive is cut short", layerOf(whole.subarray(0, 2000)), "truncated"],
    ["that is no archive", layerOf(Buffer.alloc(2000, "x")), "its archive is damaged"],
    ["of another digest", { ...layerOf(whole), diffId: digestOf("other") }, "wrong digest"],
    ["that climbs out", layerOf(archiveOf([{ path: "a/../../b" }])), 'the path "a/../../b" is outside its root'],
    [
      "with a hard link out",
      layerOf(archiveOf([{ path: "a", type: "Link", linkpath: "../etc/passwd" }])),
      "outside its root",
    ],
    ["with a hard link to nothing", layerOf(archiveOf([{ path: "a", type: "Link", linkpath: "b" }])), "no file of"],
    ["with a file in a file", layerOf(archiveOf([{ path: "a" }, { path: "a/b" }])), "is in no folder"],
  ];
  test.for(bad)("%s is refused, and leaves nothing", async ([, layer, cause]) => {
    const { blocked, list } = stores.open();
    const { reference } = await stores.registry.pushLayers(`bad-${count++}`, [
      layerOf(archiveOf([{ path: "good" }])),
      layer,
    ]);
    const { reason, message } = await blocked("pod", reference);
    expect([reason, message]).toEqual(["ErrImagePull", expect.stringContaining(cause)]);
    expect(message).toContain(`layer ${digestOf(layer.blob)}: `);
    await eventually(() => ["images", "layers", "work"].flatMap(list)).toEqual([]);
  });

  test("is read as a container runtime reads it", async () => {
    const outside = mkdtempSync(join(stores.root, "outside"));
    const long = `${"l".repeat(120)}/${"é".repeat(100)}`;
    const tree = await treeOf(stores.open(), [
      layerOf(
        archiveOf([
          { path: "/absolute", text: "1" },
          { path: "./twice", text: "first" },
          { path: "kept", type: "Link", linkpath: "twice" },
          { path: "twice", text: "second" },
          { path: "dotted/./file", text: "2" },
          { path: "dotted/", type: "Directory", mode: 0o1777 },
          { path: "null", type: "CharacterDevice" },
          { path: "null-too", type: "Link", linkpath: "null" },
          { path: "out", type: "SymbolicLink", linkpath: `../..${outside}` },
          { path: "out/file", text: "3" },
          { path: long, text: "4" },
        ]),
      ),
      layerOf(archiveOf([])),
      {
        blob: archiveOf([{ path: "dotted/more" }]),
        diffId: digestOf(archiveOf([{ path: "dotted/more" }])),
        mediaType: "application/vnd.oci.image.layer.v1.tar",
      },
      layerOf(archiveOf([])),
    ]);
    expect(tree).toMatchObject({ absolute: "1", twice: "second", kept: "first", "dotted/file": "2", [long]: "4" });
    expect(tree).toMatchObject({ dotted: 0o1777, "dotted/more": "", [`${outside.slice(1)}/file`]: "3" });
    expect(["null" in tree, existsSync(join(outside, "file"))]).toEqual([false, false]);
  });

  test("keeps the modes of its files under any umask", async ({ onTestFinished }) => {
    const umask = process.umask(0o077);
    onTestFinished(() => void process.umask(umask));
    const layer = layerOf(archiveOf([{ path: "shared", mode: 0o664 }]));
    const { reference } = await stores.registry.pushLayers("modes", [layer]);
    const { rootfs = "" } = (await stores.open().image("modes", reference, { flat: true })).content;
    expect(lstatSync(join(rootfs, "shared")).mode & 0o777).toBe(0o664);
  });

  test.for([".", "./", "/", "./."])("may call its root %s", async (path) => {
    const layer = layerOf(archiveOf([{ path, type: "Directory" }, { path: "a" }]));
    expect(await treeOf(stores.open(), [layer])).toEqual({ a: "" });
  });

  test("that removes a file may have a name that just fills a header's field", async () => {
    const name = "n".repeat(100);
    const layer = layerOf(archiveOf([{ path: name }, { path: ".wh.gone" }]));
    expect(await treeOf(stores.open(), [layer])).toEqual({ [name]: "" });
  });

  test("is unpacked again after a cleaner that restores the times of folders", async ({ signal }) => {
    const archive = archiveOf([{ path: "a/", type: "Directory" }, { path: "a/old" }]);
    const { reference } = await stores.registry.pushLayers("cleaned", [layerOf(archive)]);
    const { layers = [], programs } = (await stores.open({ keepsTrees: true }).image("cleaned", reference)).content;
    const how = () => ({ unsquashfs: programs?.unsquashfs ?? "", signal });
    const unpacked = () => sealedTree(layers[0], layers[0].trees ?? "", how, undefined);
    const tree = await unpacked();
    expect(await unpacked()).toBe(tree);
    const { atime, mtime, ctimeMs } = lstatSync(join(tree, "a"));
    rmSync(join(tree, "a/old"));
    // The clock of files ticks coarsely.
    do utimesSync(join(tree, "a"), atime, mtime);
    while (lstatSync(join(tree, "a")).ctimeMs === ctimeMs);
    expect(listing(await unpacked())).toHaveProperty("a/old");
  });

  test.for(["gnu", "posix"])("keeps every byte of a name, as GNU tar writes it in the format %s", async (format) => {
    const source = mkdtempSync(join(stores.root, "source"));
    const names = ["a\nb", "\xff", `${"\xfe".repeat(150)}\n`, "c".repeat(100), "gone\xff"];
    const archive = (files: string[]) => {
      const folder = mkdtempSync(join(source, "layer"));
      for (const name of files) writeFileSync(within(folder, name), "");
      const owner = ["--owner=:3000000", "--atime-preserve"];
      return layerOf(execFileSync("tar", ["-c", `--format=${format}`, ...owner, "-C", folder, "."]));
    };
    const layers = [archive(names), archive([".wh.gone\xff"])];
    const { reference } = await stores.registry.pushLayers(`names-${format}`, layers);
    const { rootfs = "" } = (await stores.open().image("pod", reference, { flat: true })).content;
    expect(readdirSync(rootfs, "latin1").sort()).toEqual(names.slice(0, -1).sort());
  });

  test("may be compressed with zstd", async () => {
    const archive = archiveOf([{ path: "a", text: "1" }]);
    const blob = execFileSync(join(dirname(findHelper("mksquashfs")), "zstd"), { input: archive });
    const layer = { blob, diffId: digestOf(archive), mediaType: "application/vnd.oci.image.layer.v1.tar+zstd" };
    const store = stores.open();
    for (const above of ["b", "c"])
      expect(await treeOf(store, [layer, layerOf(archiveOf([{ path: above }]))])).toEqual({ a: "1", [above]: "" });
  });

  test("and those above it come to what applying each in turn gives", { timeout: 600_000 }, async () => {
    const path = fc.array(fc.constantFrom("a", "b"), { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
    const step = fc.record({
      path,
      does: fc.constantFrom("file", "file", "folder", "remove", "empty"),
      mode: fc.integer({ min: 0o700, max: 0o777 }),
    });
    const store = stores.open();
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.array(step, { maxLength: 6 }), { minLength: 2, maxLength: 4, size: "max" }),
        async (steps) => {
          const model = new Map<string, string | number>();
          const below = (folder: string) => [...model.keys()].filter((other) => other.startsWith(`${folder}/`));
          const layers = steps.map((layer, level) => {
            const entries: Entry[] = [];
            const files = new Set<string>();
            for (const { path: at, does, mode } of layer.toSorted(
              (x, y) => +/remove|empty/.test(y.does) - +/remove|empty/.test(x.does),
            )) {
              const parents = [...at.matchAll(/\//g)].map(({ index }) => at.slice(0, index));
              if (parents.some((parent) => files.has(parent))) continue;
              if (does === "remove" || does === "empty") {
                if (
                  [...parents, ...(does === "empty" ? [at] : [])].some(
                    (folder) => typeof model.get(folder) !== "number",
                  )
                )
                  continue;
                if (entries.some((entry) => entry.path.startsWith(`${at}/`))) continue;
                entries.push({ path: does === "empty" ? `${at}/.wh..wh..opq` : at.replace(/\w$/, ".wh.$&") });
                for (const gone of [...below(at), ...(does === "remove" ? [at] : [])]) model.delete(gone);
                continue;
              }
              // Within one layer, a folder that replaces a file which replaced a folder is that first folder again.
              if (does === "folder" && files.has(at)) continue;
              for (const parent of parents) if (typeof model.get(parent) !== "number") model.set(parent, 0o755);
              if (does === "file") for (const gone of below(at)) model.delete(gone);
              if (does === "file") files.add(at);
              const text = `${level}-${entries.length}`;
              entries.push(does === "file" ? { path: at, text } : { path: at, type: "Directory", mode });
              model.set(at, does === "file" ? text : mode);
            }
            return layerOf(archiveOf(entries));
          });
          expect(await treeOf(store, layers)).toEqual(Object.fromEntries(model));
        },
      ),
      { numRuns: 20 },
    );
  });
});
