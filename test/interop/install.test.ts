// Installs outside the checkout, by the manual's lines, from a repository that holds the working tree.

import { execFile } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { temporaryDir } from "../support/cluster.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));
const repository = temporaryDir();
// What `npm test` adds would let the checkout's programs stand in for missing ones.
const PATH = process.env
  .PATH!.split(":")
  .filter((dir) => !dir.includes("node_modules"))
  .join(":");
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name)),
  ),
  PATH,
};

const sh = async (cwd: string, line: string) =>
  (await promisify(execFile)("bash", ["-ec", line], { cwd, env: { ...env, URL: `git+file://${repository}` } })).stdout;

beforeAll(async () => {
  cpSync(root, repository, {
    recursive: true,
    filter: (path) => !["node_modules", "dist", ".git", ".farlet"].includes(basename(path)),
  });
  await sh(
    repository,
    "git init -q && git add -A && git -c user.name=test -c user.email=test@example.test commit -qm all",
  );
});

test("the tarball of a git URL installs globally, and runs the example", async () => {
  const dir = temporaryDir();
  await sh(dir, 'npm install --global --prefix "$PWD/global" "./$(npm pack --silent "$URL")"');
  expect(await sh(dir, "global/bin/farlet dev --once")).toContain("It works.");
});

test("a git URL installs into a project, runs the example, and gives each entry point its types", async () => {
  const dir = temporaryDir();
  writeFileSync(join(dir, "package.json"), '{ "type": "module" }');
  await sh(dir, 'npm install "$URL"');
  expect(await sh(dir, "npx --no farlet dev --once")).toContain("It works.");

  writeFileSync(
    join(dir, "use.ts"),
    `import { defineProvider, start } from "farlet";
     import type { Informer, Node } from "farlet/kube";
     import { startBase } from "farlet/base";
     import { startControlPlane } from "farlet/testing";
     export const provider = defineProvider({ type: "t", start: () => ({ ensure: (pod) => void pod.metadata.uid, stop() {} }) });
     // @ts-expect-error
     export const cached = (nodes: Informer<Node>) => nodes.get("a")?.spec?.taints?.pop();
     // @ts-expect-error
     defineProvider({ type: "t", start: () => ({ ensure: (pod) => void (pod.spec.containers[0].image = "x"), stop() {} }) });
     // @ts-expect-error
     export const wrong = [() => start({ stateDir: 1 })];
     // @ts-expect-error
     export const alsoWrong = [() => startBase(1), () => startControlPlane(1)];`,
  );
  const types = `--typeRoots "${root}/node_modules/@types" --types node`;
  await sh(dir, `"${root}/node_modules/.bin/tsc" --noEmit --strict --module nodenext --target es2023 ${types} use.ts`);
  const exported =
    'for (const name of ["farlet", "farlet/base", "farlet/testing"]) console.log(Object.keys(await import(name)).length > 0)';
  expect(await sh(dir, `node --input-type=module -e '${exported}'`)).toBe("true\ntrue\ntrue\n");
});
