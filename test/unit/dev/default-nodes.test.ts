import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { builtInProviders } from "../../../src/app/built-in.ts";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { withApptainer } from "../../../src/dev/apptainer.ts";
import { defaultProviders, usableDefaults } from "../../../src/dev/default-nodes.ts";

const configOf = (providers: object[]) => resolveConfig({ providers }, { providers: builtInProviders, baseDir: "." });

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "farlet-"));
  onTestFinished(() => {
    rmSync(folder, { recursive: true });
  });
  return folder;
}

test("a host that cannot run containers keeps the node host, and is told why", async () => {
  const folder = scratch();
  writeFileSync(join(folder, "apptainer"), "#!/bin/sh\n", { mode: 0o755 });
  const { config, leftOut } = await usableDefaults(await configOf(defaultProviders(folder)), folder, {
    binDir: folder,
  });
  expect(config.providers.map(({ node }) => node)).toEqual(["host"]);
  expect(leftOut).toBe(`The node containers is left out: ${folder}/apptainer does not print a version`);
});

test("Apptainer is given only to providers that need it and name none", async () => {
  const binDir = scratch();
  writeFileSync(join(binDir, "apptainer"), "#!/bin/sh\necho apptainer version 1.4.5", { mode: 0o755 });
  const config = await configOf([
    { type: "local", node: "a" },
    { type: "local", node: "b", apptainer: "/opt/apptainer" },
    { type: "local", node: "c", runtime: "process" },
  ]);
  const { providers } = await withApptainer(config, { binDir });
  const programs = [join(binDir, "apptainer"), "/opt/apptainer", "apptainer"];
  expect(providers).toMatchObject(programs.map((apptainer) => ({ options: { apptainer } })));
});
