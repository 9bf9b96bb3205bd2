// Kubernetes's test program and the programs of its images, built once from the Go module in suite/.

import { createHash } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { runProgram } from "../../src/dev/run-program.ts";
import { cacheDir } from "../../src/host/program-cache.ts";

const module = join(import.meta.dirname, "suite");

/** Named after the module's files, so that a change to any of them leads to a new build. */
export function programsDir() {
  const hash = createHash("sha256");
  for (const name of readdirSync(module).sort()) hash.update(readFileSync(join(module, name)));
  return join(cacheDir(process.env), "node-conformance", `${hash.digest("hex").slice(0, 12)}-${process.arch}`);
}

export const isBuilt = () => existsSync(programsDir());

/** The folder appears whole or not at all. */
export async function buildPrograms(signal: AbortSignal) {
  const folder = programsDir();
  mkdirSync(dirname(folder), { recursive: true });
  const scratch = mkdtempSync(`${folder}.`);
  try {
    await runProgram(join(module, "build"), [scratch], { env: process.env, timeoutMs: 3_600_000, signal });
    chmodSync(scratch, 0o755);
    if (!isBuilt()) renameSync(scratch, folder);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
