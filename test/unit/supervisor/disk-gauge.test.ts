import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { diskGauge } from "../../../src/pods/client/eviction/disk-gauge.ts";
import { inProcessSite } from "../../../src/site/site.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

/** The figures of a CephFS mount, which makes inodes on demand. */
const figures = { type: 0, bsize: 4096, blocks: 1000, bfree: 500, bavail: 500, files: 28_552, ffree: 0 };

test("no free inodes are a shortage only where no file can be made", async () => {
  const folder = mkdtempSync(join(tmpdir(), "farlet-gauge-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const site = inProcessSite({ log: silentLogger, signal: new AbortController().signal });
  const observe = diskGauge(Object.assign(site, { diskFigures: async () => figures }), folder);
  expect(Object.keys(await observe())).toEqual(["nodefs.available"]);
  rmSync(folder, { recursive: true });
  expect((await observe())["nodefs.inodesFree"]).toEqual({ available: 0, capacity: 28_552 });
});
