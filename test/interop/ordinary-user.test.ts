// Root runs the tests of real containers again as `nobody`, in a copy of the checkout and the cache.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, test, type TestContext } from "vitest";
import { missingProgram, missingRoot, needs } from "../support/interop.ts";
import { asNobody, envAt, makeHome, withSubordinateIds, withTun } from "../support/nobody.ts";

/** Gives vitest's summary. */
async function runAsNobody(context: TestContext, files: string[], hasIds: boolean) {
  needs(context, missingRoot() ?? missingProgram("setpriv"));
  const home = await makeHome(context);

  const env = { ...envAt(home), CASES: process.env.CASES ?? "sample" };
  const vitest = ["node", "node_modules/vitest/vitest.mjs", "run", "--no-cache", "--no-color", ...files];
  const [program, ...args] = [
    ...withTun,
    ...(hasIds ? await withSubordinateIds() : []),
    "setpriv",
    ...asNobody,
    ...vitest,
  ];
  const child = spawn(program, args, { cwd: env.HOME, env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const [code] = await once(child, "close");
  expect(code, output).toBe(0);
  const summary = output.match(/^ +(Test Files|Tests) .*/gm)?.join("\n");
  console.log(summary);
  return summary;
}

test.for(["containers/", "slurm/as-anywhere network/local network/slurm"])(
  "%s pass as an ordinary user",
  async (names, context) => {
    await runAsNobody(
      context,
      names.split(" ").map((name) => `test/cluster/${name}`),
      false,
    );
  },
);

test("an ordinary user who has subordinate ids gets several users", async (context) => {
  const files = [
    "test/cluster/users/",
    "test/cluster/slurm/image-forms",
    "test/cluster/network/host-local",
    "test/interop/stock-servers",
  ];
  expect(await runAsNobody(context, files, true)).toContain("Test Files  4 passed (4)");
});
