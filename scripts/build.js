// Compiles src/ into dist/, and bundles the command and the programs that it starts.

import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { bundledLicences } from "./bundled-licences.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const compiled = spawnSync("node_modules/.bin/tsc", { stdio: "inherit" });
const licences = bundledLicences();
const comments = { legal: true, annotation: false, jsdoc: false };
const programs = {
  supervisor: "src/pods/supervisor/main.ts",
  hub: "src/pods/hub/main.ts",
  site: "src/site/main.ts",
  issuer: "src/pki/issue-main.ts",
  link: "src/site/ssh/main.ts",
};
for (const [name, input] of Object.entries(programs)) {
  await build({
    input,
    // A library's ES modules lose the parts that go unused.
    resolve: { mainFields: ["module", "main"] },
    platform: "node",
    plugins: [licences],
    output: { file: `dist/${name}.bundle.cjs`, format: "cjs", codeSplitting: false, comments },
  });
}
// The command loads in half the time as a few parts of CommonJS. They stay in dist/cli/, where relative paths hold.
for (const file of readdirSync("dist/cli")) if (file.startsWith("part-")) rmSync(`dist/cli/${file}`);
await build({
  input: "src/cli/main.ts",
  platform: "node",
  plugins: [licences],
  // Few starts need these.
  external: ["@peculiar/x509", "aedes", "import-meta-resolve", "mqtt", "prom-client", "reflect-metadata", "socks"],
  // Otherwise a provider that takes one name from exports/ would load them all.
  treeshake: { moduleSideEffects: (id) => id.includes("node_modules") },
  output: {
    dir: "dist/cli",
    format: "cjs",
    strict: true,
    entryFileNames: "part-[name].cjs",
    // After an upgrade, a farlet that still runs must not load a part of the new release.
    chunkFileNames: "part-[name]-[hash].cjs",
    comments,
  },
});
writeFileSync("dist/BUNDLED-LICENSES.txt", licences.api.text());
const main = 'import { createRequire } from "node:module";\ncreateRequire(import.meta.url)("./part-main.cjs");\n';
writeFileSync("dist/cli/main.js", `#!/usr/bin/env node\n${main}`);
chmodSync("dist/cli/main.js", 0o755);
process.exitCode = compiled.status ?? 1;
