import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, realpathSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join, posix } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { Handle } from "../../../src/pods/supervisor/volumes/handle.ts";
import { openHostPath } from "../../../src/pods/supervisor/volumes/host-path.ts";
import { isWithin } from "../../../src/pods/supervisor/volumes/paths.ts";
import { openWithin, type WalkOptions } from "../../../src/pods/supervisor/volumes/walk.ts";
import { useFolders } from "./fixtures.ts";

const newFolder = useFolders();
const pathOf = (...names: string[]) =>
  fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 4 }).map((parts) => parts.join("/"));

function attempt<T>(work: () => T) {
  try {
    return work();
  } catch (error) {
    return error as Error;
  }
}

test("a path is within a folder by whole names", () => {
  const absolute = pathOf("a", "ab", "b", "").map((path) => posix.resolve("/", path));
  fc.assert(
    fc.property(absolute, absolute, (folder, path) => {
      expect(isWithin(folder, path)).toBe(!posix.relative(folder, path).startsWith(".."));
    }),
  );
});

describe("a walk among any symlinks", () => {
  const path = pathOf("a", "b", "l", "m", "new", "..", ".", "root", "outside");
  const link = fc.record({ from: fc.constantFrom("", "a", "a/b"), absolute: fc.boolean(), to: path });

  function check(making: WalkOptions, judge: (found: string | Error, root: string, path: string) => void) {
    const descriptors = readdirSync("/proc/self/fd").length;
    const property = fc.property(link, link, path, (l, m, wanted) => {
      const top = newFolder();
      const root = join(top, "root");
      for (const folder of ["root/a/b", "outside"]) mkdirSync(join(top, folder), { recursive: true });
      for (const [name, { from, absolute, to }] of Object.entries({ l, m }))
        symlinkSync(absolute ? `${top}/${to}` : to, join(root, from, name));
      const walk = (handle: Handle) => openWithin(handle, wanted, { ...making, rootPaths: [root] });
      const found = attempt(() =>
        Handle.trusted(root)
          .use(walk)
          .use(({ realPath }) => realPath),
      );
      if (typeof found === "string") expect(isWithin(root, found)).toBe(true);
      expect([readdirSync(top), readdirSync(join(top, "outside"))]).toEqual([["outside", "root"], []]);
      judge(found, root, wanted);
    });
    fc.assert(property, { numRuns: 200 });
    expect(readdirSync("/proc/self/fd")).toHaveLength(descriptors);
  }

  test("ends where the kernel's does, or refuses to leave the root", () => {
    check({}, (found, root, wanted) => {
      const kernel = attempt(() => realpathSync.native(`${root}/${wanted}`));
      if (typeof found === "string") expect(found).toBe(kernel);
      else if (typeof kernel === "string") expect(found.message).toBe(`${wanted} leads out of the volume`);
    });
  });

  test("makes folders only in the root", () => {
    check({ missing: { kind: "directory", mode: 0o755 }, folderMode: 0o755 }, (found, root, wanted) => {
      if (typeof found === "string") expect(found).toBe(realpathSync.native(`${root}/${wanted}`));
      else expect(found.message).toMatch(/leads out of the volume|too many levels/);
    });
  });
});

describe("a host path", () => {
  const open = (allowed: string, name: string, pathType: string, readOnly = false) =>
    openHostPath({ name: "v", type: "hostPath", path: join(allowed, name), pathType, allowed, readOnly }).use(
      ({ realPath }) => realPath,
    );

  test.for([
    ["", "folder file socket null", ""],
    ["Directory", "folder", "directory"],
    ["DirectoryOrCreate", "folder", "directory"],
    ["File", "file", "file"],
    ["FileOrCreate", "file", "file"],
    ["Socket", "socket", "socket file"],
    ["CharDevice", "null", "character device"],
    ["BlockDevice", "", "block device"],
  ] as const)("of type '%s' may be: %s", async ([type, accepted, noun]) => {
    const folder = newFolder();
    mkdirSync(join(folder, "folder"));
    writeFileSync(join(folder, "file"), "");
    const server = createServer().listen(join(folder, "socket"));
    onTestFinished(() => void server.close());
    await once(server, "listening");
    for (const name of ["folder", "file", "socket", "null"]) {
      const allowed = name === "null" ? "/dev" : folder;
      const path = join(allowed, name);
      if (accepted.includes(name)) expect(open(allowed, name, type)).toBe(path);
      else expect(() => open(allowed, name, type)).toThrow(`hostPath type check failed: ${path} is not a ${noun}`);
    }
  });

  test("is made only if its type says so, and never under a read-only entry", () => {
    const folder = newFolder();
    expect(statSync(open(folder, "a/b", "DirectoryOrCreate")).mode).toBe(0o40755);
    expect(statSync(open(folder, "a/f", "FileOrCreate")).mode).toBe(0o100644);
    expect(statSync(open(folder, "a/untyped", "")).isDirectory()).toBe(true);
    expect(() => open(folder, "x/f", "FileOrCreate")).toThrow("is not a file");
    expect(() => open(folder, "x", "Directory")).toThrow("is not a directory");
    expect(() => open(folder, "x", "DirectoryOrCreate", true)).toThrow("is not a directory");
    expect(existsSync(join(folder, "x"))).toBe(false);
  });

  test("follows links within its entry, which may itself be a link, and none out of it", () => {
    const [real, outside] = [newFolder(), newFolder()];
    const allowed = join(newFolder(), "link");
    symlinkSync(real, allowed);
    mkdirSync(join(real, "data"));
    const links = { relative: "data", absolute: `${allowed}/data`, resolved: `${real}/data` };
    for (const [name, target] of Object.entries({ ...links, out: outside })) symlinkSync(target, join(real, name));
    for (const name of Object.keys(links)) expect(open(allowed, name, "Directory")).toBe(join(real, "data"));
    expect(() => open(allowed, "out/new", "DirectoryOrCreate")).toThrow(`out/new leads out of ${allowed}`);
    expect(readdirSync(outside)).toEqual([]);
  });
});
