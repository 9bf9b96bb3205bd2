import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { makeFolder, writeFileAtomic, writeFileDurable } from "../../../src/host/files.ts";
import { fstabPoints, mountOf, whyUnmounted } from "../../../src/host/mounts.ts";
import { wasRemoved } from "../../../src/pods/supervisor/pod/abandonment.ts";

const root = mkdtempSync(join(tmpdir(), "farlet-mounts-"));
afterAll(() => rmSync(root, { recursive: true }));
const folder = () => mkdtempSync(join(root, "f"));

test("fstab gives its mount points, whatever they hold and however its lines are spaced", () => {
  const point = fc.stringMatching(/^\/[a-z #\\é\t]{0,8}$/);
  const escaped = (text) => text.replace(/[ \t\\]/g, (c) => `\\${c.charCodeAt(0).toString(8).padStart(3, "0")}`);
  fc.assert(
    fc.property(
      fc.array(point),
      fc.constantFrom(" ", "\t", "  \t"),
      fc.constantFrom("\n", "\r\n"),
      (points, gap, end) => {
        const lines = points.map((one) => [`${gap}host:/export`, escaped(one), "nfs", "defaults"].join(gap));
        const noise = ["# host:/old /old nfs", "", "/swapfile none swap sw"];
        expect(fstabPoints([...noise, ...lines, ...noise].join(end))).toEqual(points);
      },
    ),
  );
});

test("a folder beneath a mount point of fstab is not to be made, also when a link leads there", () => {
  const point = folder();
  symlinkSync(point, `${point}-link`);
  const fstab = `/dev/a / ext4\nproc /proc proc\nhost:/export ${point} nfs`;
  for (const path of [point, join(point, "me/state"), join(`${point}-link`, "state")])
    expect(whyUnmounted(path, "stateDir", undefined, fstab)).toContain(`lies on ${point}, which is not mounted`);
  for (const path of [`${point}2/state`, "/proc/absent"])
    expect(whyUnmounted(path, "stateDir", undefined, fstab)).toBeUndefined();
});

test("the mount that last had a folder must be there", () => {
  expect(mountOf("/proc/absent/too")).toBe("/proc");
  expect(whyUnmounted("/proc/absent", "workDir", "/proc", "")).toBeUndefined();
  expect(whyUnmounted(join(root, "work"), "workDir", root, "")).toContain("change workDir");
});

test("folders are made only within a base that is there", () => {
  makeFolder(root, join(root, "a/b"));
  makeFolder(root, join(root, "a/b"));
  expect(() => makeFolder(join(root, "away"), join(root, "away/a/b"))).toThrow("ENOENT");
  expect([join(root, "a/b"), join(root, "away")].map((path) => existsSync(path))).toEqual([true, false]);
});

test("a write that fails reads the same each time, and names its file", async () => {
  const path = join(root, "away", "spec.json");
  const message = `cannot write ${path}: no such file or directory`;
  expect(() => writeFileAtomic(path, "")).toThrow(expect.objectContaining({ message, code: "ENOENT" }));
  await expect(writeFileDurable(path, "")).rejects.toMatchObject({ message });
});

test("a supervisor leaves only a folder that was surely removed", () => {
  const path = join(folder(), "pod");
  mkdirSync(path);
  const held = statSync(path);
  const stale = undefined;
  expect(wasRemoved(path, held.dev, stale), "a stale handle of a folder that is there").toBe(false);
  renameSync(path, `${path}-moved`);
  expect(wasRemoved(path, held.dev, held), "moved").toBe(false);
  expect(wasRemoved(path, held.dev + 1, stale), "stale, and another file system shows").toBe(false);
  expect(wasRemoved(path, held.dev, stale), "stale, and its own file system lacks it").toBe(true);
  expect(wasRemoved(path, held.dev, Object.assign(held, { nlink: 0 })), "removed on this host").toBe(true);
});
