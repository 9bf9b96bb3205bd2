// A tiny project stands in for the checkout, and a script for npm, so that no registry is needed.

import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchDir, writeScript } from "./fixtures.ts";

test("each step runs when it is out of date, and only then", () => {
  const root = scratchDir();
  const write = (path: string, text: string) => writeFileSync(join(root, path), text);
  const lock = (version: string) => JSON.stringify({ packages: { "node_modules/a": { version } } });
  cpSync(new URL("../../../scripts/prepare-checkout.js", import.meta.url), join(root, "scripts/prepare-checkout.js"));
  mkdirSync(join(root, "src"));
  write("package.json", '{"type":"module"}');
  write("package-lock.json", lock("1"));
  write("src/a.ts", "one");
  write(
    "scripts/build.js",
    `import fs from "node:fs";
    fs.appendFileSync("steps", "build\\n");
    fs.cpSync("src", "dist", { recursive: true });
    if (fs.existsSync("src/broken.ts")) throw new Error("a type error");`,
  );
  writeScript(
    join(root, "bin/npm"),
    "echo $1 $2 >> steps; mkdir -p node_modules/a node_modules/.bin; touch node_modules/a/package.json node_modules/.bin/tsc",
  );
  function prepare() {
    write("steps", "");
    const env = { PATH: `${root}/bin:${process.env.PATH}` };
    const { status, stderr } = spawnSync(process.execPath, [join(root, "scripts/prepare-checkout.js")], { env });
    const steps = readFileSync(join(root, "steps"), "utf8").split("\n").filter(Boolean);
    return status === 0 ? steps : stderr.toString();
  }

  const install = "ci --ignore-scripts";
  expect(prepare()).toEqual([install, "build"]);
  expect(prepare()).toEqual([]);
  write("src/a.ts", "two");
  expect(prepare()).toEqual(["build"]);
  rmSync(join(root, "dist/a.ts"));
  expect(prepare()).toEqual(["build"]);
  rmSync(join(root, "node_modules/a"), { recursive: true });
  expect(prepare()).toEqual([install]);
  write("package-lock.json", lock("2"));
  expect(prepare()).toEqual([install, "build"]);
  write("src/broken.ts", "");
  expect(prepare()).toContain("a type error");
  expect(prepare()).toContain("Building failed");
});
