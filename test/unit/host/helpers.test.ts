import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { findHelper } from "../../../src/host/helpers/find.ts";
import { apptainer, squashfsTools } from "../../../src/host/helpers/pins.ts";
import { prefixOf, writeReceipt } from "../../../src/host/program-cache.ts";
import { pathsIn, type Software } from "../../../src/host/software.ts";
import { scratchDir } from "../dev/fixtures.ts";

/** Scripts stand in for the versions that cannot be installed here. */
function setUp() {
  const root = scratchDir();
  const env = { PATH: join(root, "bin"), FARLET_CACHE_DIR: join(root, "cache") };
  function program(path: string, banner: string): string {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, `#!/bin/sh\necho "${banner}"\n`, { mode: 0o755 });
    return path;
  }
  function cached(software: Software) {
    const paths = pathsIn(join(prefixOf(software, env), "bin"), software);
    for (const path of Object.values(paths)) program(path, "");
    writeReceipt(prefixOf(software, env), paths);
    return paths;
  }
  return { env, cached, installed: (path: string, banner: string) => program(join(root, path), banner) };
}

test("Apptainer comes from PATH before the cache, unless it is too old", () => {
  const { env, cached, installed } = setUp();
  const own = cached(apptainer).apptainer;
  const sites = installed("bin/apptainer", "apptainer version 1.3.6-1.el9");
  expect(findHelper("apptainer", env)).toBe(sites);
  installed("bin/apptainer", "apptainer version 1.2.5");
  expect(findHelper("apptainer", env)).toBe(own);
  expect(findHelper(sites, env)).toBe(sites);
});

test("mksquashfs comes from the cache, then from PATH, then from Apptainer's own", () => {
  const { env, cached, installed } = setUp();
  const old = installed("bin/mksquashfs", "mksquashfs version 4.4-git.1 (2020/02/17)");
  expect(() => findHelper("mksquashfs", env)).toThrow(
    `mksquashfs 4.6 or later is neither on PATH nor in ${env.FARLET_CACHE_DIR} (${old} is 4.4.0): run "farlet setup"`,
  );
  installed("bin/apptainer", "apptainer version 1.4.5");
  const bundled = installed("libexec/apptainer/bin/mksquashfs", "mksquashfs version 4.6.1 (2023/03/25)");
  expect(findHelper("mksquashfs", env)).toBe(bundled);
  const recent = installed("bin/mksquashfs", "mksquashfs version 4.6 (2023/03/17)");
  expect(findHelper("mksquashfs", env)).toBe(recent);
  const own = cached(squashfsTools).mksquashfs;
  expect(findHelper("mksquashfs", env)).toBe(own);
});
