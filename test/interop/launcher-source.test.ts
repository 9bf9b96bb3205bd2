// The launcher's bytes stand beside their assembly source. GNU's assembler must make the one of the other.

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { launcherProgram, machines } from "../../src/pods/supervisor/launcher/program.ts";
import { temporaryDir } from "../support/cluster.ts";
import { missingProgram, needs } from "../support/interop.ts";

test.for([
  ["x64", "x86_64", ".intel_syntax noprefix"],
  ["arm64", "aarch64", ""],
] as const)(
  "the source for %s assembles to the launcher's code",
  async ([architecture, machine, preamble], context) => {
    needs(context, missingProgram("apt-get"));
    const target = `${machine}-linux-gnu`;
    const root = await debianPackage(cacheDir(process.env), `binutils-${target.replace("_", "-")}`, {
      withLibraries: true,
    });
    const cwd = temporaryDir();
    const env = {
      LD_LIBRARY_PATH: join(root, "usr/lib", `${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`),
    };
    const run = (tool: string, ...args: string[]) =>
      execFileSync(join(root, `usr/bin/${target}-${tool}`), args, { cwd, env });
    writeFileSync(join(cwd, "launcher.s"), `${preamble}${machines[architecture].listing.replaceAll(/^ +\w+/gm, "")}\n`);
    run("as", "-o", "launcher.o", "launcher.s");
    run("objcopy", "-O", "binary", "-j", ".text", "launcher.o", "code");
    const headerBytes = 64 + 2 * 56;
    expect(launcherProgram(architecture).subarray(headerBytes).toString("hex")).toBe(
      readFileSync(join(cwd, "code"), "hex"),
    );
  },
);
