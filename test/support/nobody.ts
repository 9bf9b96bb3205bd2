// Root only: what the user `nobody` needs to run tests, since it may not be able to read our checkout or cache.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, inject, vi, type TestContext } from "vitest";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { startControlPlane, startSlurm } from "../../src/testing.ts";
import { apptainerPath, startRegistry } from "./images.ts";
import { missingProgram, missingRoot, needs } from "./interop.ts";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
export const nobody = 65534;
/** For `setpriv`. */
export const asNobody = [`--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups", "--inh-caps=-all"];

/** Files are linked where they can be, so only the folders may change their owner. */
export function lend(source: string, target: string) {
  mkdirSync(dirname(target), { recursive: true });
  const copy = `cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }`;
  execFileSync("sh", ["-ec", `${copy}; find "$2" -type d -exec chown ${nobody} {} +`, "sh", source, target]);
}

async function fillCache() {
  await apptainerPath();
  await (await startRegistry()).stop();
  await (await startSlurm()).stop();
  await (await startControlPlane({ components: [] })).stop();
}

/** Removes a folder when the input ends, which it does however we die. What ran there may then still be dying. */
const guard = 'read -r _; for _ in 1 2 3; do rm -rf "$1" && exit; sleep 1; done';

/** A folder with the checkout, a full cache and Node.js. */
async function lendAll() {
  await fillCache();
  const home = mkdtempSync(join(tmpdir(), "farlet-nobody-"));
  const remover = spawn("sh", ["-c", guard, "sh", home], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  chmodSync(home, 0o755);
  lend(checkout, join(home, "farlet"));
  lend(cacheDir(process.env), join(home, "cache"));
  lend(process.execPath, join(home, "bin", "node"));
  async function remove() {
    remover.stdin.end();
    await once(remover, "close");
  }
  return { home, remove };
}

/** That folder, for the length of a test. */
export async function makeHome({ onTestFinished }: TestContext) {
  const { home, remove } = await lendAll();
  onTestFinished(remove, 600_000);
  return home;
}

export type Nobody = Awaited<ReturnType<typeof lendToNobody>>;

/**
 * For a test whose root builds a site, at which farlet and its jobs are `nobody`'s. Until `remove`, this process too
 * takes its programs from the lent cache, so that `nobody` can run the Slurm and the Apptainer that it names.
 */
export async function lendToNobody() {
  const { home, remove } = await lendAll();
  const env = envAt(home);
  vi.stubEnv("FARLET_CACHE_DIR", env.FARLET_CACHE_DIR);
  chmodSync(inject("temporaryRoot"), 0o711);
  return {
    env,
    dist: join(home, "farlet/dist"),
    /** A command that runs Node.js as that user. */
    node: [...withTun, "setpriv", ...asNobody, join(home, "bin/node")],
    give: (...folders: string[]) => void execFileSync("chown", ["-R", `${nobody}:${nobody}`, ...folders]),
    remove: () => (vi.unstubAllEnvs(), remove()),
  };
}

export function envAt(home: string) {
  return { PATH: `${home}/bin:/usr/bin:/bin`, HOME: join(home, "farlet"), FARLET_CACHE_DIR: join(home, "cache") };
}

/** A script for a mount namespace, after which every user may open /dev/net/tun, as on most hosts. */
export const openTun = "mount -n -t tmpfs -o mode=755 tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200";

/** A command that runs another after that. */
export const withTun = ["unshare", "--mount", "sh", "-ec", `${openTun}; exec "$@"`, "sh"];

/** A command that runs another where `nobody` has subordinate ids and may use FUSE. The host's own files stay as they are. */
export async function withSubordinateIds() {
  const programs = join(await debianPackage(cacheDir(process.env), "uidmap"), "usr/bin");
  const script = `own=/usr/local/sbin; mount -t tmpfs -o mode=755 tmpfs $own
    install -m 4755 "$0/newuidmap" "$0/newgidmap" $own
    echo nobody:100000:65536 >$own/ids; for kind in uid gid; do mount --bind $own/ids /etc/sub$kind; done
    if [ -e /dev/fuse ]; then mknod -m 666 $own/fuse c 10 229; mount --bind $own/fuse /dev/fuse; fi
    exec "$@"`;
  return ["unshare", "--mount", "sh", "-ec", script, programs];
}

/** Runs test files as `nobody`, in a copy of the checkout and the cache. Gives vitest's summary. */
export async function runAsNobody(context: TestContext, files: string[], hasIds: boolean) {
  needs(context, missingRoot() ?? missingProgram("setpriv"));
  const home = await makeHome(context);

  const env = { ...envAt(home), CASES: process.env.CASES ?? "sample" };
  const vitest = ["node", "node_modules/vitest/vitest.mjs", "run", "--no-cache", "--no-color", ...files];
  const [program, ...args] = [
    ...withTun,
    ...(hasIds ? await withSubordinateIds() : []),
    "setpriv",
    ...asNobody,
    ...vitest,
  ];
  const child = spawn(program, args, { cwd: env.HOME, env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const [code] = await once(child, "close");
  expect(code, output).toBe(0);
  const summary = output.match(/^ +(Test Files|Tests) .*/gm)?.join("\n");
  console.log(summary);
  return summary;
}
