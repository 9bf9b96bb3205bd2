// Folders stand in for the cgroups of version 2, which a host that has version 1 cannot show.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { limitFiles } from "../../../src/pods/supervisor/cgroups/cgroup.ts";
import { findCgroupParents } from "../../../src/pods/supervisor/cgroups/parents.ts";

test("under version 2, a controller is used only where the cgroup above hands it down", () => {
  const root = mkdtempSync(join(tmpdir(), "farlet-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const service = join(root, "farlet.service");
  mkdirSync(service);
  writeFileSync(join(service, "cgroup.procs"), "");
  writeFileSync(join(service, "cgroup.subtree_control"), "cpuset memory pids\n");
  expect(findCgroupParents(root, "0::/farlet.service/main\n")).toEqual({ memory: service, cpu: undefined });
  expect(findCgroupParents(root, "0::/other.slice/main\n")).toEqual({});
  expect(findCgroupParents(root, "")).toEqual({});
});

test("limits become the files of either version, and no quota is below the kernel's least", () => {
  expect(limitFiles({})).toEqual({ memory: {}, cpu: {} });
  expect(limitFiles({ milliCpu: 1500 }).cpu).toMatchObject({
    "cpu.max": "150000 100000",
    "cpu.cfs_quota_us": "150000",
  });
  expect(limitFiles({ milliCpu: 1 }).cpu["cpu.max"]).toBe("1000 100000");
  expect(limitFiles({ memoryBytes: 4096 }).memory).toMatchObject({ "memory.max": "4096", "memory.swap.max": "0" });
});
