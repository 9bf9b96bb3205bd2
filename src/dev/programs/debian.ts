import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { candidatesOnPath, isExecutable, requireProgram } from "../../host/programs.ts";
import { removeTree } from "../../host/remove-tree.ts";
import type { Progress } from "../progress.ts";
import { runProgram } from "../run-program.ts";

export interface DebianOptions {
  /** What to unpack into the one folder. Default: the package of that name. */
  packages?: string[];
  /** Also unpacks the libraries that the packages need and this host lacks. */
  withLibraries?: boolean;
  progress?: Progress;
  signal?: AbortSignal;
}

/** The folder that holds a Debian package's files, which are unpacked into the cache without root. */
export async function debianPackage(cache: string, name: string, options: DebianOptions = {}): Promise<string> {
  const folder = join(cache, "debian", `${name}-${process.arch}`);
  if (!existsSync(folder)) await unpack(name, folder, options);
  return folder;
}

/** A program of a Debian package. Where apt cannot give it, the one on PATH. */
export async function debianProgram(cache: string, name: string, program: string): Promise<string> {
  try {
    const found = programIn(await debianPackage(cache, name), program);
    if (!found) throw new Error("the package does not hold it");
    return found;
  } catch (error) {
    const [found] = candidatesOnPath(program, process.env);
    if (found) return found;
    throw new Error(`${program} is not on PATH, and apt cannot give ${name}: ${messageOf(error)}`, { cause: error });
  }
}

/** The path of a program in an unpacked folder. */
export function programIn(folder: string, program: string): string | undefined {
  return ["usr/bin", "usr/sbin", "bin"].map((dir) => join(folder, dir, program)).find(isExecutable);
}

/** The folder appears whole or not at all, so any number of processes may do this at once. */
async function unpack(name: string, folder: string, options: DebianOptions): Promise<void> {
  const { packages = [name], withLibraries, progress, signal } = options;
  for (const program of ["apt-get", "dpkg"]) requireProgram(program, "this is no system of Debian's family");
  progress?.(`Unpacking ${name} from this system's packages into ${dirname(folder)}`, "step");
  mkdirSync(dirname(folder), { recursive: true });
  const scratch = mkdtempSync(`${folder}.`);
  const run = (program: string, args: string[]): Promise<string> =>
    runProgram(program, args, { env: { ...process.env, LC_ALL: "C" }, cwd: scratch, timeoutMs: 300_000, signal });
  async function download(flags: string[]): Promise<void> {
    const simulate = [...flags, "--simulate", "--no-install-recommends", "install", ...packages];
    const libraries = withLibraries ? (await run("apt-get", simulate)).match(/(?<=^Inst )lib\S+/gm) : undefined;
    await run("apt-get", [...flags, "download", ...new Set([...packages, ...(libraries ?? [])])]);
  }
  try {
    await download([]).catch(async () => {
      // The system's lists are often missing or stale, and only root may renew them.
      mkdirSync(join(scratch, "lists/partial"), { recursive: true });
      const own = [`Dir::State::lists=${scratch}/lists`, `Dir::Cache=${scratch}`].flatMap((option) => ["-o", option]);
      await run("apt-get", [...own, "-o", "Acquire::Languages=none", "update"]);
      await download(own);
    });
    for (const file of readdirSync(scratch)) if (file.endsWith(".deb")) await run("dpkg", ["-x", file, "files"]);
    renameSync(join(scratch, "files"), folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    await removeTree(scratch);
  }
}
