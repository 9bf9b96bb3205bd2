import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { errorCode, messageOf } from "../../data/errors.ts";
import { cacheDir } from "../../host/program-cache.ts";
import { candidatesOnPath, isExecutable } from "../../host/programs.ts";
import type { Paths } from "../../host/software.ts";
import { debianPackage, programIn } from "../programs/debian.ts";
import type { Search } from "../programs/search.ts";

export const clients = ["sbatch", "squeue", "sinfo", "scancel", "scontrol", "srun", "sacct"] as const;
const programs = ["munged", "slurmctld", "slurmd", "slurmstepd", ...clients] as const;
const packages = ["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge", "libmunge2"];

export interface SlurmPrograms {
  paths: Paths<(typeof programs)[number]>;
  /** Only for unpacked packages: an installed Slurm finds its own. */
  libraryPath?: string;
  /** For one that may not be where it was built for. */
  pluginDir?: string;
}

/** From the named folder if it has slurmctld, else from Debian's packages, else from an installed Slurm. */
export async function findSlurm(binDir: string | undefined, search: Search): Promise<SlurmPrograms> {
  const named = binDir || search.env.FARLET_BIN_DIR;
  if (named && isExecutable(join(named, "slurmctld"))) return installed([resolve(named)], search);
  try {
    const { env, progress, signal } = search;
    return unpacked(await debianPackage(cacheDir(env), "slurm", { packages, withLibraries: true, progress, signal }));
  } catch (error) {
    search.signal?.throwIfAborted();
    try {
      return installed([], search);
    } catch (second) {
      throw new Error(`cannot get Slurm: ${messageOf(second)}, and apt cannot give it: ${messageOf(error)}`, {
        cause: second,
      });
    }
  }
}

function unpacked(folder: string): SlurmPrograms {
  const paths = locate(folder, (program) => programIn(folder, program) ?? linkPlainName(folder, program));
  const libraries = [join(folder, "usr/lib"), join(folder, "lib")]
    .filter((dir) => existsSync(dir))
    .flatMap((dir) => readdirSync(dir).flatMap((name) => (name.includes("-linux-") ? [join(dir, name)] : [])));
  const pluginDir = libraries.map((dir) => join(dir, "slurm-wlm")).find((dir) => existsSync(dir));
  if (!pluginDir) throw new Error(`${folder} lacks Slurm's plugins`);
  return { paths, pluginDir, libraryPath: [pluginDir, ...libraries].join(delimiter) };
}

/** Debian installs `slurmd-wlm`, but a daemon knows that it is one only under its plain name. */
function linkPlainName(folder: string, program: string): string | undefined {
  const real = programIn(folder, `${program}-wlm`);
  if (!real) return undefined;
  const link = join(dirname(real), program);
  try {
    symlinkSync(basename(real), link);
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  }
  return link;
}

/** The clients are looked for beside the daemons first: those on PATH may be the wrappers of a private Slurm. */
function installed(first: string[], { env }: Search): SlurmPrograms {
  const anywhere = [...first, env.PATH ?? "", "/usr/local/sbin", "/usr/sbin"];
  const find = (program: string, dirs: string[]): string | undefined =>
    candidatesOnPath(program, { PATH: dirs.join(delimiter) })[0];
  const controller = find("slurmctld", anywhere);
  const beside = controller ? [dirname(controller), join(controller, "../../bin")] : [];
  const pluginDir = first.map((dir) => join(dir, "../lib/slurm")).find((dir) => existsSync(dir));
  return { paths: locate("PATH", (program) => find(program, [...beside, ...anywhere])), pluginDir };
}

function locate(place: string, find: (program: string) => string | undefined): SlurmPrograms["paths"] {
  const found = programs.map((program) => [program, find(program)] as const);
  const missing = found.filter(([, path]) => !path).map(([program]) => program);
  if (missing.length > 0) throw new Error(`${place} has no ${missing.join(", ")}`);
  return Object.fromEntries(found) as SlurmPrograms["paths"];
}
