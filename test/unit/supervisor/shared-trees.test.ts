import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { SharedTrees } from "../../../src/pods/supervisor/runtimes/apptainer/root/shared-trees.ts";
import { eventually } from "../../support/eventually.ts";
import { scratchDir } from "../../support/scratch.ts";

test("a pool keeps an unpacked layer while any pod uses it, and for a minute after the last", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const folder = scratchDir();
  const trees = new SharedTrees(folder);
  const [first, second, third] = Array.from({ length: 3 }, () => new AbortController());
  const path = trees.hold("layer", first.signal);
  mkdirSync(path);
  expect(trees.hold("layer", second.signal)).toBe(path);
  first.abort();
  vi.advanceTimersByTime(600_000);
  second.abort();
  vi.advanceTimersByTime(59_000);
  trees.hold("layer", third.signal);
  vi.advanceTimersByTime(600_000);
  expect(existsSync(path)).toBe(true);
  third.abort();
  vi.advanceTimersByTime(60_000);
  expect(existsSync(path)).toBe(false);
  vi.useRealTimers();
  await eventually(() => readdirSync(folder)).toEqual([]);
});
