import { spawnSync } from "node:child_process";
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { cacheDir, inCache } from "../program-cache.ts";
import { candidatesOnPath, isExecutable, requireProgram } from "../programs.ts";
import { formatVersion, type Software, versionIn } from "../software.ts";
import { apptainer, helpers } from "./pins.ts";

/**
 * The path of a helper program. It writes nothing and needs no network, but it asks a program outside the cache for
 * its version, so keep the result. Any other name is looked for on PATH, and an absolute path is taken as it is.
 */
export function findHelper(program: string, env: NodeJS.ProcessEnv = process.env): string {
  const software = helpers.find(({ programs }) => programs.includes(program));
  if (!software) return requireProgram(program, 'correct the configuration, or name none and run "farlet setup"');
  const cached = inCache(software, env)?.[program];
  if (cached && software.cacheFirst) return cached;
  const unfit: string[] = [];
  for (const path of [...candidatesOnPath(program, env), ...(software.cacheFirst ? ofApptainer(program, env) : [])]) {
    const reason = whyUnfit(path, software, env);
    if (reason === undefined) return path;
    unfit.push(` (${path} ${reason})`);
  }
  if (cached) return cached;
  const missing = `${program} ${software.needs} is neither on PATH nor in ${cacheDir(env)}`;
  throw new Error(`${missing}${unfit[0] ?? ""}: run "farlet setup"`);
}

/** Apptainer's own packages keep their helpers in libexec, and conda-forge's has them beside the program. */
function ofApptainer(program: string, env: NodeJS.ProcessEnv): string[] {
  const installed = [...candidatesOnPath("apptainer", env), ...Object.values(inCache(apptainer, env) ?? {})];
  return installed
    .map((path) => dirname(realpathSync(path)))
    .flatMap((bin) => [join(bin, "../libexec/apptainer/bin", program), join(bin, program)])
    .filter(isExecutable);
}

function whyUnfit(path: string, software: Software, env: NodeJS.ProcessEnv): string | undefined {
  const { output } = spawnSync(path, software.versionArgs, { env, cwd: "/", timeout: 30_000, killSignal: "SIGKILL" });
  const version = versionIn(output?.join("\n") ?? "", software);
  if (!version) return "does not print a version";
  return software.fits(version) ? undefined : `is ${formatVersion(version)}`;
}
