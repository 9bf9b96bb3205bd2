import { existsSync } from "node:fs";
import { join } from "node:path";
import { candidatesOnPath } from "../../host/programs.ts";
import { runProgram } from "../run-program.ts";
import { condaMirror } from "./conda.ts";
import { downloadChecked, unpack } from "./download.ts";
import type { Search } from "./search.ts";

const file = "micromamba-2.9.0-0.tar";
const builds: Partial<Record<string, { platform: string; sha256: string }>> = {
  x64: { platform: "linux-64", sha256: "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd" },
  arm64: { platform: "linux-aarch64", sha256: "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f" },
};

/** Gives a host without conda an installer, which goes away with the scratch folder. */
export async function fetchMicromamba(scratch: string, search: Search): Promise<string> {
  const { env, signal } = search;
  const member = "bin/micromamba";
  if (existsSync(join(scratch, member))) return join(scratch, member);
  const build = builds[process.arch];
  if (!build) throw new Error(`there is none for ${process.arch}`);
  const [bzip2] = candidatesOnPath("bzip2", env);
  if (!bzip2) throw new Error("bzip2 is not on PATH, and micromamba is packed with it");
  const url = `${condaMirror(env) ?? "https://conda.anaconda.org/conda-forge"}/${build.platform}/${file}.bz2`;
  const archive = join(scratch, file);
  await downloadChecked(url, { sha256: build.sha256, from: "farlet" }, `${archive}.bz2`, search);
  await runProgram(bzip2, ["-df", `${archive}.bz2`], { env, timeoutMs: 300_000, signal });
  return unpack(archive, member, scratch);
}
