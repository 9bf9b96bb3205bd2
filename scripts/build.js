// Compiles src/ into dist/, and bundles the supervisor into the one file that runs beside each pod.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const compiled = spawnSync("node_modules/.bin/tsc", { stdio: "inherit" });
if (existsSync("src/supervisor/main.ts"))
  await build({
    input: "src/supervisor/main.ts",
    platform: "node",
    output: { file: "dist/supervisor.bundle.cjs", format: "cjs", codeSplitting: false },
  });
if (existsSync("dist/cli/main.js")) chmodSync("dist/cli/main.js", 0o755);
process.exitCode = compiled.status ?? 1;
