// Makes a checkout ready to run: installs the dependencies and builds, each only when it is out of date.
// It runs before anything is installed, so it imports nothing but Node.js itself.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

// Each stamp is written after its step has succeeded, so a step that was interrupted is done again.
const installStamp = "node_modules/.farlet-installed";
const buildStamp = "node_modules/.farlet-built";

function read(path) {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

function filesIn(dir) {
  if (!existsSync(dir)) return [];
  return readdirSync(dir, { withFileTypes: true })
    .flatMap((entry) => (entry.isDirectory() ? filesIn(join(dir, entry.name)) : [join(dir, entry.name)]))
    .sort((a, b) => (a < b ? -1 : 1));
}

/** By content, since a checkout or a copy changes times without changing anything. */
function digest(paths) {
  const hash = createHash("sha256");
  for (const path of paths) hash.update(`${path}\0${read(path)}\0`);
  return `1 ${process.platform} ${process.arch} ${hash.digest("hex")}`;
}

function isInstalled() {
  if (read(installStamp) !== digest(["package-lock.json"]) || !existsSync("node_modules/.bin/tsc")) return false;
  const { packages } = JSON.parse(read("package-lock.json").replace(/^\uFEFF/, ""));
  return Object.entries(packages).every(([path, { optional }]) => optional || existsSync(join(path, "package.json")));
}

function buildState() {
  const sources = ["package.json", "package-lock.json", "tsconfig.json", "scripts/build.js", ...filesIn("src")];
  return { sources: digest(sources), output: digest(filesIn("dist")) };
}

/** Keeps the program's output back unless it fails, and meanwhile shows that it is at work. */
async function step(title, program, args) {
  const started = Date.now();
  const seconds = () => Math.round((Date.now() - started) / 1000);
  const live = process.stdout.isTTY;
  process.stdout.write(`${title} ...${live ? "" : "\n"}`);
  const remind = () => process.stdout.write(live ? `\r${title} (${seconds()} s)` : `  still at it (${seconds()} s)\n`);
  const timer = setInterval(remind, live ? 1000 : 5000);

  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  const forward = (signal) => child.kill(signal);
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) process.on(signal, forward);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => (output = (output + text).slice(-65_536)));
  }
  const code = await new Promise((resolve) =>
    child.on("error", ({ message }) => resolve(message)).on("close", resolve),
  );
  for (const signal of signals) process.off(signal, forward);
  clearInterval(timer);
  if (live) process.stdout.write(`\r${title} (${seconds()} s)\n`);
  if (child.killed) throw new Error(`${title} was interrupted.`);
  if (code !== 0) throw new Error(`${output}${title} failed (${code ?? child.signalCode}).`);
}

async function prepare() {
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major < 20 || (major === 20 && minor < 20)) {
    throw new Error(`farlet needs Node.js 20.20 or later, and this is ${process.versions.node}.`);
  }
  if (!isInstalled()) {
    rmSync(installStamp, { force: true });
    // The compiler is a dev dependency, and its native part an optional one: neither may be left out.
    await step("Installing dependencies", "npm", [
      "ci",
      "--ignore-scripts",
      "--include=dev",
      "--include=optional",
      "--no-audit",
      "--no-fund",
    ]);
    writeFileSync(installStamp, digest(["package-lock.json"]));
  }
  const before = buildState();
  if (read(buildStamp) !== JSON.stringify(before)) {
    rmSync(buildStamp, { force: true });
    // What a removed source file left behind must not linger.
    rmSync("dist", { recursive: true, force: true });
    await step("Building", process.execPath, ["scripts/build.js"]);
    writeFileSync(buildStamp, JSON.stringify({ ...buildState(), sources: before.sources }));
  }
}

try {
  await prepare();
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
