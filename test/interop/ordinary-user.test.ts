// Root runs the tests of real containers again as `nobody`, in a copy of the checkout and the cache.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { missingProgram, missingRoot, needs } from "../support/interop.ts";
import { asNobody, envAt, makeHome } from "../support/nobody.ts";

test.for(["containers/", "slurm/as-anywhere"])("test/cluster/%s passes as an ordinary user", async (files, context) => {
  needs(context, missingRoot() ?? missingProgram("setpriv"));
  const home = await makeHome();
  context.onTestFinished(() => rmSync(home, { recursive: true, force: true }));

  const env = { ...envAt(home), CASES: process.env.CASES ?? "sample" };
  const vitest = ["node_modules/vitest/vitest.mjs", "run", "--no-cache", "--no-color", `test/cluster/${files}`];
  const child = spawn("setpriv", [...asNobody, "node", ...vitest], { cwd: env.HOME, env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const [code] = await once(child, "close");
  expect(code, output).toBe(0);
  console.log(output.match(/^ +(Test Files|Tests) .*/gm)?.join("\n"));
});
