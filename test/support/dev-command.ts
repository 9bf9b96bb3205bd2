// Runs the built `farlet dev`, as a user does.

import { execFile, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { stopSupervisors } from "../../src/pods/client/shutdown.ts";

const main = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export function dev(cwd: string, ...args: string[]) {
  return devOf(main, cwd, ...args);
}

export function devOf(command: string, cwd: string, ...args: string[]) {
  const child = spawn(process.execPath, [command, "dev", ...args], { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (chunk) => (output.stdout += chunk));
  child.stderr.on("data", (chunk) => (output.stderr += chunk));
  const ended = new Promise<{ code: number | null } & typeof output>((resolve) =>
    child.on("close", (code) => resolve({ code, ...output })),
  );
  onTestFinished(async () => {
    child.kill("SIGTERM");
    await ended;
    if (existsSync(join(cwd, ".farlet/state"))) await stopSupervisors(join(cwd, ".farlet/state"));
  });
  const says = (text: string, timeout = 120_000) =>
    expect.poll(() => output.stdout + output.stderr, { timeout }).toContain(text);
  return { child, output, ended, says };
}

/** The printed lines, each to be run in a shell that has taken the `export` lines. */
export function printedLines(stdout: string, home: string) {
  const exports = stdout.match(/^ {2}export .*/gm) ?? [];
  const shell = async (line: string) => {
    const env = { PATH: process.env.PATH, HOME: home };
    return (await promisify(execFile)("sh", ["-ec", [...exports, line].join("\n")], { env, cwd: "/" })).stdout;
  };
  const printed = (verb: string) => shell(new RegExp(`^ {2}kubectl ${verb} .*`, "m").exec(stdout)?.[0] ?? "exit 9");
  return { shell, printed };
}
