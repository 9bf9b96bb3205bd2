import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { sweepMemory } from "../../../src/pods/protocol/memory-folder.ts";
import type { PodVolumes } from "../../../src/pods/supervisor/volumes/pod-volumes.ts";
import { filesVolume, podIn, useFolders, visible } from "./fixtures.ts";

const newFolder = useFolders();
const onDisk = { name: "v", type: "emptyDir", medium: "" } as const;
const inMemory = { ...onDisk, medium: "Memory" } as const;
const sourceOf = (volumes: PodVolumes, subPath?: string) =>
  volumes.sources([{ name: "v", mountPath: "/v", subPath }], "c")[0]!.path;

describe("a volume of files", () => {
  test("holds exactly the last files, whatever it held before", () => {
    const path = fc.array(fc.constantFrom("a", "b", ".c", "d e"), { minLength: 1, maxLength: 3 });
    const files = fc
      .dictionary(
        path.map((names) => names.join("/")),
        fc.string(),
        { maxKeys: 5, noNullPrototype: true },
      )
      .filter((all) => Object.keys(all).every((a) => Object.keys(all).every((b) => !b.startsWith(`${a}/`))));
    const versions = fc.array(fc.tuple(files, fc.constantFrom(0o400, 0o644, 0o777)), { maxLength: 4 });
    const property = fc.property(versions, (all) => {
      const { volumes } = podIn(newFolder());
      for (const [content, mode] of all) {
        volumes.sync([filesVolume(content, mode)]);
        const root = sourceOf(volumes);
        expect(visible(root)).toEqual(content);
        for (const name of Object.keys(content)) expect(statSync(join(root, name)).mode & 0o777).toBe(mode);
        expect(readdirSync(root).filter((name) => name.startsWith(".."))).toHaveLength(2);
      }
    });
    fc.assert(property, { numRuns: 50 });
  });

  test("is mended by the next supervisor, which keeps an unchanged version", () => {
    const top = newFolder();
    const [first, next] = [podIn(top).volumes, podIn(top).volumes];
    first.sync([filesVolume({ a: "1" })]);
    const root = sourceOf(first);
    const version = readlinkSync(join(root, "..data"));
    rmSync(join(root, "a"));
    mkdirSync(join(root, "..2020_half"));
    symlinkSync("..2020_half", join(root, "..data_tmp"));
    next.sync([filesVolume({ a: "1" })]);
    expect(readdirSync(root)).toEqual([version, "..data", "a"]);
  });

  test("keeps its content when an update cannot be written, and holds no other volume back", () => {
    const { volumes } = podIn(newFolder());
    volumes.sync([filesVolume({ a: "1" })]);
    expect(() => volumes.sync([filesVolume({ a: "2", "a/b": "3" }), { ...onDisk, name: "other" }])).toThrow(
      'MountVolume.SetUp failed for volume "v" : a/b lies in another file',
    );
    expect(visible(sourceOf(volumes))).toEqual({ a: "1" });
    expect(volumes.sources([{ name: "other", mountPath: "/o" }], "c")).toHaveLength(1);
  });

  test("gives a subPath a copy that lasts until the container's next start", () => {
    const { volumes } = podIn(newFolder());
    volumes.sync([filesVolume({ "d/a": "old" })]);
    const copy = sourceOf(volumes, "d");
    volumes.sync([filesVolume({ "d/a": "new" })]);
    expect(visible(copy)).toEqual({ a: "old" });
    expect(readFileSync(sourceOf(volumes, "d/a"), "utf8")).toBe("new");
    expect(existsSync(copy)).toBe(false);
  });
});

test("nested mounts come parents first, and their mount points outlast an update", () => {
  const { volumes } = podIn(newFolder());
  const inner = { ...onDisk, name: "inner" };
  volumes.sync([filesVolume({ a: "1" }), inner]);
  const sources = volumes.sources(
    [
      { name: "inner", mountPath: "v/x/y/" },
      { name: "v", mountPath: "/v" },
    ],
    "c",
  );
  expect(sources).toMatchObject([
    { target: "/v", readOnly: true },
    { target: "/v/x/y", readOnly: false },
  ]);
  volumes.sync([filesVolume({ b: "2" }), inner]);
  expect(existsSync(join(sources[0]!.path, "x/y"))).toBe(true);
});

test("neither a subPath nor a mount point follows a link out of its volume", () => {
  const { volumes } = podIn(newFolder());
  const outside = newFolder();
  volumes.sync([onDisk]);
  symlinkSync(outside, join(sourceOf(volumes), "out"));
  expect(() => sourceOf(volumes, "out/x")).toThrow(
    expect.objectContaining({
      message: 'failed to prepare subPath for volumeMount "v" of container "c"',
      cause: new Error("out/x leads out of the volume"),
    }),
  );
  const nested = ["/v", "/v/out/x"].map((mountPath) => ({ name: "v", mountPath }));
  expect(() => volumes.sources(nested, "c")).toThrow("out/x leads out of the volume");
  expect(readdirSync(outside)).toEqual([]);
});

describe("a pod's memory", () => {
  test("is private, is found again, and is cleared with all else, through no link", async () => {
    const top = newFolder();
    const { volumes, folder, shared } = podIn(top);
    const outside = newFolder();
    writeFileSync(join(outside, "kept"), "");
    volumes.sync([inMemory, { ...filesVolume({ a: "1" }), name: "files" }]);
    const root = sourceOf(volumes);
    expect([dirname(dirname(root)), statSync(dirname(root)).mode]).toEqual([shared, 0o40700]);
    symlinkSync(outside, join(root, "link"));
    mkdirSync(join(root, "locked/in"), { recursive: true });
    chmodSync(join(root, "locked"), 0);
    await podIn(top).volumes.clear();
    expect([shared, folder, outside].map((path) => readdirSync(path))).toEqual([[], [], ["kept"]]);
  });

  test("is on disk if something else has its name", async () => {
    const { volumes, folder, shared } = podIn(newFolder());
    const taken = newFolder();
    symlinkSync(taken, join(shared, `farlet-${process.geteuid!()}-uid`));
    volumes.sync([inMemory]);
    expect(sourceOf(volumes)).toBe(join(folder, "volumes/memory/v"));
    await volumes.clear();
    expect(readdirSync(taken)).toEqual([]);
  });

  test.for([
    [onDisk, 0],
    [inMemory, 1],
  ] as const)("outlasts a suspension only for a volume (%#)", ([volume, left]) => {
    const { volumes, shared } = podIn(newFolder());
    volumes.sync([volume]);
    volumes.sharedMemory();
    volumes.leave();
    expect(readdirSync(shared)).toHaveLength(left);
  });

  test("is freed by the next pod on the host once its own folder is gone", async () => {
    const top = newFolder();
    const [gone, alive, next] = ["gone", "alive", "next"].map((uid) => podIn(top, uid));
    const [freed, kept] = [gone!, alive!].map(({ volumes }) => volumes.sharedMemory());
    rmSync(gone!.folder, { recursive: true });
    next!.volumes.sharedMemory();
    await expect.poll(() => existsSync(dirname(freed!)), { timeout: 30_000 }).toBe(false);
    await sweepMemory(next!.shared);
    expect(existsSync(kept!)).toBe(true);
  });

  test("is kept while the folder of all pods is out of reach, or another is in its place", async () => {
    const top = newFolder();
    const { volumes, shared } = podIn(top);
    const memory = volumes.sharedMemory();
    renameSync(join(top, "pods"), join(top, "unmounted"));
    await sweepMemory(shared);
    mkdirSync(join(top, "pods"));
    await sweepMemory(shared);
    expect(existsSync(memory)).toBe(true);
    await sweepMemory(shared, join(top, "pods"));
    expect(existsSync(memory)).toBe(false);
  });
});
