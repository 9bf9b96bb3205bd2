import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Software } from "../../../host/software.ts";
import { runProgram } from "../../run-program.ts";
import { programIn } from "../debian.ts";
import type { Search } from "../search.ts";
import { type Archive, fetchPackages } from "./archive.ts";
import { unpackDeb } from "./deb.ts";
import { launcherOf, loaderFlags } from "./launcher.ts";

const platforms: Partial<Record<string, { arch: string; libraries: string; loader: string }>> = {
  x64: { arch: "amd64", libraries: "usr/lib/x86_64-linux-gnu", loader: "ld-linux-x86-64.so.2" },
  arm64: { arch: "arm64", libraries: "usr/lib/aarch64-linux-gnu", loader: "ld-linux-aarch64.so.1" },
};

/** Keeps each program with the libraries that it loads, glibc among them, so that it runs on any Linux. */
export async function installFromDebian(
  software: Software,
  { prefix, scratch, xz }: { prefix: string; scratch: string; xz: string },
  search: Search,
): Promise<void> {
  const platform = platforms[process.arch];
  if (!platform) throw new Error(`there is none for ${process.arch}`);
  const limits = { timeoutMs: 300_000, signal: search.signal };
  const unxz = async (path: string): Promise<void> => {
    await runProgram(xz, ["-df", path], { env: search.env, ...limits });
  };
  const archive: Archive = { arch: platform.arch, scratch, unxz };
  const tree = mkdtempSync(join(scratch, "tree"));
  const wanted = (path: string): boolean =>
    [platform.libraries, "usr/bin", "usr/sbin"].some((dir) => dirname(path) === `./${dir}`);
  for (const deb of await fetchPackages(software.name, archive, search)) await unpackDeb(deb, tree, wanted, archive);

  const unpacked = (name: string): string => join(tree, platform.libraries, name);
  for (const dir of ["bin", "lib", "libexec"]) mkdirSync(join(prefix, dir), { recursive: true, mode: 0o755 });
  const keep = (path: string, content: string | Buffer): void =>
    writeFileSync(join(prefix, path), content, { mode: 0o755, flush: true });
  for (const program of software.programs) {
    const path = programIn(tree, program);
    if (!path) throw new Error(`its package has no ${program}`);
    renameSync(path, unpacked(program));
    const args = [...loaderFlags, "--list", unpacked(program)];
    const loaded = await runProgram(unpacked(platform.loader), args, { env: {}, ...limits });
    for (const name of [program, ...(loaded.match(/(?<=^\t)lib\S+(?= => )/gm) ?? [])]) {
      if (!existsSync(unpacked(name))) throw new Error(`none of its packages has ${name}`);
      keep(`lib/${name}`, readFileSync(unpacked(name)));
    }
    keep(`libexec/${program}`, readFileSync(unpacked(platform.loader)));
    keep(`bin/${program}`, launcherOf(program, prefix));
  }
}
