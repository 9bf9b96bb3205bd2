import { statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { candidatesOnPath, isExecutable } from "../../host/programs.ts";
import { formatVersion, type Paths, pathsIn, type Software, type Version, versionIn } from "../../host/software.ts";
import { runProgram } from "../run-program.ts";
import type { Search } from "./search.ts";

/** The user chose this folder, so its programs are used whatever their version. */
export async function inNamedFolder(software: Software, dir: string, search: Search): Promise<Paths | undefined> {
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`${dir}, named as the folder of programs, is not a folder`);
  }
  const missing = software.programs.filter((program) => !isExecutable(join(dir, program)));
  if (missing.length === software.programs.length) {
    search.progress(`${dir} has no ${missing.join(", ")}: looking elsewhere`, "notice");
    return undefined;
  }
  if (missing.length > 0) {
    throw new Error(`${dir} has no ${missing.join(", ")}, and ${software.programs.join(", ")} must be of one release`);
  }
  const paths = pathsIn(dir, software);
  for (const path of Object.values(paths)) {
    const version = await versionOf(path, software, search);
    if (software.fits(version)) continue;
    search.progress(`Using ${path}, though it is ${formatVersion(version)} and not ${software.needs}`, "notice");
  }
  return paths;
}

/** Of each program, the first on PATH whose version fits. */
export async function onPath(software: Software, search: Search): Promise<Paths | undefined> {
  const paths: Paths = {};
  for (const program of software.programs) {
    const path = await firstFitting(program, software, search);
    if (path === undefined) {
      for (const found of Object.values(paths))
        search.progress(`Not using ${found}: PATH has no fitting ${program}`, "notice");
      return undefined;
    }
    paths[program] = path;
  }
  return paths;
}

export async function versionOf(path: string, software: Software, { env, signal }: Search): Promise<Version> {
  // Some wrappers of kubectl would ask the user's own cluster which version to be.
  const quiet = { PATH: env.PATH, HOME: env.HOME, KUBECONFIG: "/dev/null", ETCD_UNSUPPORTED_ARCH: process.arch };
  const options = { env: quiet, timeoutMs: 30_000, signal, succeedsWith: software.banner };
  const version = versionIn(await runProgram(path, software.versionArgs, options), software);
  if (!version) throw new Error(`${path} does not print a version`);
  return version;
}

async function firstFitting(program: string, software: Software, search: Search): Promise<string | undefined> {
  for (const path of candidatesOnPath(program, search.env)) {
    let reason: string;
    try {
      const version = await versionOf(path, software, search);
      if (software.fits(version)) return path;
      reason = `it is ${formatVersion(version)}, and farlet needs ${software.needs}`;
    } catch (error) {
      search.signal?.throwIfAborted();
      reason = messageOf(error);
    }
    search.progress(`Not using ${path}: ${reason}`, "notice");
  }
  return undefined;
}
