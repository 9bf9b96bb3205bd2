// Compiles src/ into dist/, and bundles the command, the supervisor that runs beside each pod, the hub, a site's process and a link's far end.

import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const compiled = spawnSync("node_modules/.bin/tsc", { stdio: "inherit" });
const programs = {
  supervisor: "src/pods/supervisor/main.ts",
  hub: "src/pods/hub/main.ts",
  site: "src/site/main.ts",
  link: "src/site/ssh/main.ts",
};
for (const [name, input] of Object.entries(programs)) {
  await build({
    input,
    platform: "node",
    output: { file: `dist/${name}.bundle.cjs`, format: "cjs", codeSplitting: false },
  });
}
// Hundreds of small modules cost a start a third of a second. Its parts stay in dist/cli/, where relative paths hold.
for (const file of readdirSync("dist/cli")) if (file.startsWith("part-")) rmSync(`dist/cli/${file}`);
await build({
  input: "src/cli/main.ts",
  platform: "node",
  external: (id, importer) => importer !== undefined && !/^[./]/.test(id),
  output: { dir: "dist/cli", chunkFileNames: "part-[name].js", comments: false },
});
chmodSync("dist/cli/main.js", 0o755);
process.exitCode = compiled.status ?? 1;
