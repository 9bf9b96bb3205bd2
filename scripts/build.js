// Compiles src/ into dist/, and bundles the supervisor into the one file that runs beside each pod.
import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const compiled = spawnSync("node_modules/.bin/tsc", { stdio: "inherit" });
await build({
  input: "src/supervisor/main.ts",
  platform: "node",
  output: { file: "dist/supervisor.bundle.cjs", format: "cjs", codeSplitting: false },
});
chmodSync("dist/cli/main.js", 0o755);
process.exitCode = compiled.status ?? 1;
