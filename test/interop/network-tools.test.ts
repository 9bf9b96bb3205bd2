// The programs of the pod network, installed by root into an empty cache and run by `nobody`.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { findPrograms } from "../../src/dev/programs/find.ts";
import { findHelper } from "../../src/host/helpers/find.ts";
import { networkTools, nftables } from "../../src/host/helpers/pins.ts";
import { prefixOf } from "../../src/host/program-cache.ts";
import { requireProgram } from "../../src/host/programs.ts";
import { mirrorOr } from "../../src/host/releases.ts";
import { versionIn } from "../../src/host/software.ts";
import { eventually } from "../support/eventually.ts";
import { missingRoot, needs } from "../support/interop.ts";
import { lend, nobody } from "../support/nobody.ts";

const root = mkdtempSync(join(tmpdir(), "farlet-network-tools-"));
const cache = join(root, `it's "a" $cache:x`);
const asNobody = { uid: nobody, gid: nobody, cwd: "/", env: { PATH: "" }, encoding: "utf8" } as const;
const helper = (program: string) => findHelper(program, { FARLET_CACHE_DIR: cache });
const unshare = requireProgram("unshare", "install util-linux");

beforeAll(async () => {
  chmodSync(root, 0o755);
  await findPrograms(networkTools, { binDir: "", env: { ...process.env, FARLET_CACHE_DIR: cache } });
}, 600_000);
beforeEach((context) => needs(context, missingRoot()));
afterAll(() => rmSync(root, { recursive: true, force: true }));

test.for(networkTools)("$name runs with an empty PATH", (software) => {
  const version = versionIn(execFileSync(helper(software.programs[0]), software.versionArgs, asNobody), software);
  expect(version && software.fits(version)).toBe(true);
});

test("nft runs by a link on PATH, and keeps rules in a namespace of the user's", () => {
  const argv = ["-rn", "/bin/sh", "-ec", "nft add table ip t; nft list ruleset"];
  symlinkSync(helper("nft"), join(root, "nft"));
  expect(execFileSync(unshare, argv, { ...asNobody, env: { PATH: root } })).toContain("table ip t");
});

test("a launcher works where the cache is seen at another path", () => {
  const elsewhere = join(root, "elsewhere");
  lend(dirname(dirname(helper("nft"))), elsewhere);
  chmodSync(cache, 0o700);
  onTestFinished(() => chmodSync(cache, 0o755));
  expect(execFileSync(join(elsewhere, "bin/nft"), ["--version"], asNobody)).toMatch(/^nftables v/);
});

test("a launcher becomes its program, which loads nothing of the host", async () => {
  const env = { PATH: "", KEPT: "a b", LD_LIBRARY_PATH: "/lib" };
  const child = spawn(unshare, ["-rn", helper("nft"), "-f", "-"], { ...asNobody, env, stdio: Array(12).fill("pipe") });
  const ended = once(child, "close");
  onTestFinished(async () => {
    child.kill();
    await ended;
  });
  const proc = (name: string) => readFileSync(`/proc/${child.pid}/${name}`, "utf8");
  await eventually(() => proc("maps")).toContain("libtinfo.so");
  expect(proc("comm")).toBe("nft\n");
  expect(proc("environ").split("\0")).toEqual(expect.arrayContaining(["KEPT=a b", "LD_LIBRARY_PATH=/lib"]));
  for (let fd = 3; fd < 12; fd++) expect(existsSync(`/proc/${child.pid}/fd/${fd}`), `descriptor ${fd}`).toBe(true);
  expect((proc("maps").match(/(?<= )\/.*/g) ?? []).filter((path) => !path.startsWith(cache))).toEqual([]);
});

test.for([
  ["InRelease", /InRelease is not signed by the release key of Debian/],
  ["Packages.xz", /Packages.xz has the checksum \w{64}, and .*InRelease says/],
  [".deb", /\.deb has the checksum \w{64}, and Debian's index says/],
] as const)("a mirror that changes %s is refused", async ([changed, cause]) => {
  const archive = mirrorOr(process.env.FARLET_DEBIAN_MIRROR, "https://deb.debian.org/debian");
  async function relay(url: string) {
    const body = Buffer.from(await (await fetch(`${archive}${url}`)).arrayBuffer());
    if (url.endsWith(changed)) body[body.length >> 1] ^= 1;
    return body;
  }
  const mirror = createServer(({ url = "" }, response) => void relay(url).then((body) => response.end(body)));
  await once(mirror.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => mirror.close().closeAllConnections());
  const env = {
    ...process.env,
    FARLET_CACHE_DIR: mkdtempSync(join(root, "cache")),
    FARLET_DEBIAN_MIRROR: `http://127.0.0.1:${(mirror.address() as AddressInfo).port}/`,
  };
  await expect(findPrograms([nftables], { binDir: "", env })).rejects.toThrow(cause);
  expect(existsSync(prefixOf(nftables, env))).toBe(false);
});
