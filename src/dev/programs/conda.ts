import { accessSync, constants, mkdirSync, mkdtempSync, renameSync } from "node:fs";
import { join } from "node:path";
import { candidatesOnPath } from "../../host/programs.ts";
import type { Software } from "../../host/software.ts";
import { runProgram } from "../run-program.ts";
import type { Search } from "./search.ts";

const timeoutMs = 30 * 60_000;

/** The quickest of the conda-like installers that is there. Their shell hooks leave a variable and no entry on PATH. */
export function findConda(env: NodeJS.ProcessEnv): string | undefined {
  const onPath = ["micromamba", "mamba", "conda"].flatMap((name) => candidatesOnPath(name, env));
  return onPath[0] ?? (env.MAMBA_EXE || env.CONDA_EXE || undefined);
}

/** A URL that stands in for the channel conda-forge. */
export function condaMirror(env: NodeJS.ProcessEnv): string | undefined {
  return env.FARLET_CONDA_MIRROR?.replace(/\/+$/, "") || undefined;
}

export async function installFromConda(
  conda: string,
  software: Software,
  { prefix, scratch }: { prefix: string; scratch: string },
  { env, signal }: Search,
): Promise<void> {
  const spec = `${software.name}==${software.version}`;
  const target = software.selfContained ? join(mkdtempSync(join(scratch, "whole")), "prefix") : prefix;
  const args = [
    "create",
    "--yes",
    "--prefix",
    target,
    "--override-channels",
    "-c",
    condaMirror(env) ?? "conda-forge",
    spec,
  ];
  const settings = {
    // The user's own package cache may be read-only, and an interrupted install must not damage it.
    CONDA_PKGS_DIRS: join(scratch, "packages"),
    XDG_CACHE_HOME: join(scratch, "cache"),
    // The scratch folder goes away, so nothing may point into it.
    CONDA_ALWAYS_SOFTLINK: "false",
    MAMBA_ALWAYS_SOFTLINK: "false",
    CONDA_REGISTER_ENVS: "false",
    // The home holds the user's mirrors and proxies, but micromamba fails if it cannot write there.
    HOME: isWritable(env.HOME) ? env.HOME : scratch,
  };
  await runProgram(conda, args, { env: { ...env, ...settings }, timeoutMs, signal });
  if (target === prefix) return;
  mkdirSync(join(prefix, "bin"), { recursive: true, mode: 0o755 });
  for (const program of software.programs) renameSync(join(target, "bin", program), join(prefix, "bin", program));
}

function isWritable(dir: string | undefined): boolean {
  try {
    accessSync(dir ?? "", constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
