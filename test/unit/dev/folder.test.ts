import { once } from "node:events";
import { chmodSync, readFileSync, statSync, writeFileSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ensureCredentials } from "../../../src/dev/control-plane/credentials.ts";
import { etcdVersionProblem } from "../../../src/dev/control-plane/etcd-version.ts";
import { ClusterFolder } from "../../../src/dev/control-plane/folder.ts";
import { choosePorts } from "../../../src/dev/control-plane/ports.ts";
import { LogFile } from "../../../src/dev/log-file.ts";
import { isUsable } from "../../../src/pki/certificates.ts";
import { scratchDir } from "./fixtures.ts";

const modeOf = (path: string) => statSync(path).mode & 0o777;
const dayMs = 86_400_000;

function open(dir = scratchDir()) {
  const folder = new ClusterFolder(dir);
  onTestFinished(() => folder.release());
  return folder;
}

test("the folder is made private, and has one holder at a time", () => {
  const dir = scratchDir();
  chmodSync(dir, 0o755);
  const folder = open(dir);
  expect(modeOf(dir)).toBe(0o700);
  expect(() => open(dir)).toThrow(`in use by process ${process.pid}`);
  folder.release();
  expect(open(dir).read()).toEqual({ version: 1 });
});

test("a folder that holds other files keeps its mode, and is refused if all may write to it", () => {
  const dir = scratchDir();
  writeFileSync(join(dir, "notes.txt"), "");
  chmodSync(dir, 0o777);
  expect(() => open(dir)).toThrow("every user may write to it");
  chmodSync(dir, 0o755);
  expect(modeOf(open(dir).path())).toBe(0o700);
  expect(modeOf(dir)).toBe(0o755);
});

test("a folder of a later format is refused", () => {
  const folder = open();
  writeFileSync(folder.path("cluster.json"), '{"version":2}');
  expect(() => folder.read()).toThrow("format version 2");
});

test("certificates are kept, and renewed under the same authority when near their end", async () => {
  const folder = open();
  const first = await ensureCredentials(folder, Date.now());
  expect(await ensureCredentials(folder, Date.now() + 100 * dayMs)).toEqual(first);
  const renewed = await ensureCredentials(folder, Date.now() + 300 * dayMs);
  expect(renewed.ca).toEqual(first.ca);
  expect(renewed.admin.cert).not.toBe(first.admin.cert);
});

test("a new authority renews what the old one signed, and nothing else", async () => {
  const folder = open();
  const first = await ensureCredentials(folder, Date.now());
  writeFileSync(folder.path("pki", "etcd-ca.key"), "");
  const mended = await ensureCredentials(folder, Date.now());
  expect(isUsable(mended.etcd, { now: Date.now(), days: 1, issuer: mended["etcd-ca"] })).toBe(true);
  expect(mended.admin).toEqual(first.admin);
});

test("a kept port that is taken is replaced with a notice", async () => {
  const kept = await choosePorts(undefined, () => {});
  const squatter = createServer().listen(0, "127.0.0.1");
  await once(squatter, "listening");
  onTestFinished(() => void squatter.close());
  const { port } = squatter.address() as { port: number };
  const said: string[] = [];
  const ports = await choosePorts({ ...kept, apiServer: port }, (message) => void said.push(message));
  expect(ports.apiServer).not.toBe(port);
  expect(new Set(Object.values(ports)).size).toBe(5);
  expect(said).toContain(`Port ${port}, kept for the API server, is taken: using ${ports.apiServer}`);
});

test("etcd's data moves up one minor version at a time, and never down", () => {
  const fits = (last: string | undefined, minor: number) => !etcdVersionProblem(last, { major: 3, minor, patch: 0 });
  expect([fits(undefined, 6), fits("3.4.37", 4), fits("3.4.16", 5)]).toEqual([true, true, true]);
  expect([fits("3.4.16", 6), fits("3.5.0", 4)]).toEqual([false, false]);
});

test("a log that passes its limit keeps its end in a second file", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const log = new LogFile(join(scratchDir(), "server.log"), 10);
  writeSync(log.fd, `${"old\n".repeat(100)}012345678\n`);
  vi.advanceTimersToNextTimer();
  writeSync(log.fd, "one\ntwo\n");
  expect(readFileSync(`${log.path}.1`, "utf8")).toBe("012345678\n");
  expect(readFileSync(log.path, "utf8")).toBe("one\ntwo\n");
  expect(log.tail(1)).toBe("two");
  log.close();
});
