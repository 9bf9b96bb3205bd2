import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";

const run = (program, args, cwd) => promisify(execFile)(program, args, { cwd, timeout: 300_000 });

/** The folder that holds a Debian package's files, which are unpacked into the cache without root. */
export async function debianPackage(cache, name) {
  const folder = join(cache, "debian", `${name}-${process.arch}`);
  if (!existsSync(folder)) await unpack(name, folder);
  return folder;
}

/** A program of a Debian package. Where apt cannot give it, the one on PATH. */
export async function debianProgram(cache, name, program) {
  try {
    const folder = await debianPackage(cache, name);
    return firstIn([join(folder, "usr/bin"), join(folder, "usr/sbin"), join(folder, "bin")], program);
  } catch (error) {
    const found = firstIn((process.env.PATH ?? "").split(delimiter).filter(isAbsolute), program);
    if (found) return found;
    throw new Error(`${program} is not on PATH, and apt cannot give ${name}: ${error.message}`, { cause: error });
  }
}

function firstIn(folders, program) {
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

/** The folder appears whole or not at all, so any number of processes may do this at once. */
async function unpack(name, folder) {
  mkdirSync(join(folder, ".."), { recursive: true });
  const scratch = mkdtempSync(`${folder}.`);
  try {
    await run("apt-get", ["download", name], scratch).catch(() => downloadWithOwnLists(name, scratch));
    const file = readdirSync(scratch).find((entry) => entry.endsWith(".deb"));
    await run("dpkg", ["-x", file, "files"], scratch);
    renameSync(join(scratch, "files"), folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** The system's lists are often missing or stale, and only root may renew them. */
async function downloadWithOwnLists(name, scratch) {
  mkdirSync(join(scratch, "lists/partial"), { recursive: true });
  const own = [`Dir::State::lists=${scratch}/lists`, `Dir::Cache=${scratch}`].flatMap((option) => ["-o", option]);
  await run("apt-get", [...own, "-o", "Acquire::Languages=none", "update"], scratch);
  await run("apt-get", [...own, "download", name], scratch);
}
