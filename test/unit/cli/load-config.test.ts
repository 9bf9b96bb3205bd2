import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { builtIn } from "../../../src/app/built-in.ts";
import { loadConfig } from "../../../src/cli/load-config.ts";
import { loadConfigFile } from "../../../src/config/file.ts";

const outcome = (loading: Promise<unknown>) => loading.catch(String);

test.for([
  ...builtIn.providers.map(({ type }) => `providers: [{ type: ${type} }]`),
  ...builtIn.controllers.map(({ name }) => `controllers: { ${name}: {} }`),
  "providers: [{ type: simulated, workDir: here }]",
  "providers: [{ type: slrum }]",
  "providers: [simulated, null]",
  "controllers: { colaSet: {} }",
  "[]",
])("%s loads, or fails, as it does with every part at hand", async (text) => {
  const dir = mkdtempSync(join(tmpdir(), "farlet-config-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const file = join(dir, "farlet.yaml");
  writeFileSync(file, text);
  expect(await outcome(loadConfig(file))).toEqual(await outcome(loadConfigFile(file, builtIn)));
});
