// Root runs the tests of real containers again as `nobody`, in a copy of the checkout and the cache.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { cacheDir } from "../../src/host/program-cache.ts";
import { startControlPlane, startSlurm } from "../../src/testing.ts";
import { apptainerPath, startRegistry } from "../support/images.ts";
import { missingProgram, missingRoot, needs } from "../support/interop.ts";
import { lend, nobody } from "../support/nobody.ts";

const checkout = fileURLToPath(new URL("../..", import.meta.url));

async function fillCache() {
  await apptainerPath();
  await (await startRegistry()).stop();
  await (await startSlurm()).stop();
  await (await startControlPlane({ components: [] })).stop();
}

test.for(["containers/", "slurm/as-anywhere"])("test/cluster/%s passes as an ordinary user", async (files, context) => {
  needs(context, missingRoot() ?? missingProgram("setpriv"));
  await fillCache();
  const home = mkdtempSync(join(tmpdir(), "farlet-nobody-"));
  context.onTestFinished(() => rmSync(home, { recursive: true, force: true }));
  chmodSync(home, 0o755);
  lend(checkout, join(home, "farlet"));
  lend(cacheDir(process.env), join(home, "cache"));
  const node = join(home, "bin", basename(process.execPath));
  lend(process.execPath, node);

  const env = {
    PATH: `${dirname(node)}:/usr/bin:/bin`,
    HOME: join(home, "farlet"),
    FARLET_CACHE_DIR: join(home, "cache"),
    CASES: process.env.CASES ?? "sample",
  };
  const user = [`--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups", "--inh-caps=-all"];
  const vitest = ["node_modules/vitest/vitest.mjs", "run", "--no-cache", "--no-color", `test/cluster/${files}`];
  const child = spawn("setpriv", [...user, node, ...vitest], { cwd: env.HOME, env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const [code] = await once(child, "close");
  expect(code, output).toBe(0);
  console.log(output.match(/^ +(Test Files|Tests) .*/gm)?.join("\n"));
});
