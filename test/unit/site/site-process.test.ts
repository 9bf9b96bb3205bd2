// Opening a FIFO that has no other end blocks, as any call does on a file system that hangs.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { identify } from "../../../src/host/process-identity.ts";
import { parseReference } from "../../../src/images/reference.ts";
import { onceAnswered, startSite } from "../../../src/site/site-process.ts";
import { type Site, SiteError } from "../../../src/site/site.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { eventually } from "../../support/eventually.ts";
import { apptainerPath } from "../../support/images.ts";

function open(deadlineMs?: number) {
  const dir = mkdtempSync(join(tmpdir(), "farlet-site-"));
  const lifetime = new AbortController();
  onTestFinished(() => {
    lifetime.abort();
    rmSync(dir, { recursive: true });
  });
  const fifo = join(dir, "fifo");
  execFileSync("mkfifo", [fifo]);
  const context = { log: silentLogger, signal: lifetime.signal };
  return { dir, fifo, lifetime, context, site: startSite({ ...context, subject: "the folder", deadlineMs }) };
}

const pidOf = async (site: Site) => Number((await site.run("/bin/sh", ["-c", "echo $PPID"])).stdout);
const record = (line: string) => `2026-01-01T00:00:00.000000000Z stdout F ${line}\n`;
const whole = { follow: false, timestamps: false, signal: new AbortController().signal };

test("values, and the codes of errors, cross to the process and back", async () => {
  const { site, dir } = open();
  const content = "ü\0".repeat(2 ** 20);
  const paths = Array.from({ length: 200 }, (_, index) => join(dir, `${index}`));
  await Promise.all(paths.map((path, index) => site.writeFileDurable(path, index === 0 ? content : path)));
  const read = await Promise.all(paths.map((path) => site.readIfExists(path)));
  expect(read.shift() === content).toBe(true);
  expect(read).toEqual(paths.slice(1));
  expect(await site.readIfExists(join(dir, "none"))).toBeUndefined();
  await expect(site.list(join(dir, "none"))).rejects.toMatchObject({ name: "Error", code: "ENOENT" });
  expect(await pidOf(site)).not.toBe(process.pid);
});

test("after a missed deadline nothing is sent until that call has ended", async () => {
  const { site, dir, fifo, context } = open(1000);
  const pid = await pidOf(site);
  await expect(site.readIfExists(fifo)).rejects.toThrow("the folder has not answered in time");
  const refused = Array.from({ length: 100 }, () => site.writeFileDurable(join(dir, "late"), ""));
  await Promise.all(refused.map((call) => expect(call).rejects.toThrow(SiteError)));
  const waiting = onceAnswered(context, () => pidOf(site));
  await writeFile(fifo, "");
  expect(await waiting).toBe(pid);
  expect(existsSync(join(dir, "late"))).toBe(false);
});

test("a process that dies fails its calls and is replaced, and one that hangs ends with the signal", async () => {
  const { site, fifo, lifetime, context } = open();
  const first = await pidOf(site);
  const unanswered = expect(site.readIfExists(fifo)).rejects.toThrow("the process that serves the folder has ended");
  process.kill(first, "SIGKILL");
  await unanswered;
  const second = await onceAnswered(context, () => pidOf(site));
  expect(second).not.toBe(first);

  const abandoned = expect(site.readIfExists(fifo)).rejects.toThrow(SiteError);
  lifetime.abort();
  await abandoned;
  await eventually(() => identify(second)).toBeUndefined();
  await expect(site.exists("/")).rejects.toThrow(SiteError);
});

test("a process that dies while calls are being written fails only those calls", async () => {
  const { site, dir, context } = open();
  for (let round = 0; round < 3; round++) {
    process.kill(await onceAnswered(context, () => pidOf(site)), "SIGKILL");
    const calls = Array.from({ length: 50 }, () => site.writeFileDurable(join(dir, "f"), "x".repeat(100_000)));
    await Promise.all(calls.map((call) => expect(call).rejects.toThrow(SiteError)));
  }
});

test("a log is followed until nothing writes to it, and one that is cut short fails", async () => {
  const { site, dir } = open();
  const folder = join(dir, "logs/c");
  await expect(text(site.readLog(folder, 0, whole))).rejects.toThrow("the container has no log");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "0.0.log"), record("one"));

  const over = new AbortController();
  const followed = site.readLog(folder, 0, { ...whole, follow: true, over: over.signal });
  expect(`${(await followed.next()).value}`).toBe("one\n");
  appendFileSync(join(folder, "0.0.log"), record("two"));
  over.abort();
  expect(await text(followed)).toBe("two\n");

  const cut = site.readLog(folder, 0, { ...whole, follow: true });
  await cut.next();
  process.kill(await pidOf(site), "SIGKILL");
  await expect(text(cut)).rejects.toThrow(SiteError);
});

test("a log that nobody reads holds up no call, and loses nothing", async () => {
  const { site, dir } = open();
  const line = "x".repeat(1023);
  writeFileSync(join(dir, "0.0.log"), record(line).repeat(16_384));
  const log = site.readLog(dir, 0, whole);
  const first = (await log.next()).value as Buffer;
  expect(await site.exists(dir)).toBe(true);
  expect(first.length + (await text(log)).length).toBe(16 * 2 ** 20);
});

test("over a thousand pulls or logs that are given up at once leave the process running", async () => {
  const { site, dir } = open();
  const pid = await pidOf(site);
  const many = <T>(make: (index: number) => Promise<T>) => Promise.all(Array.from({ length: 1100 }, (_, i) => make(i)));
  await apptainerPath();
  // This registry keeps a pull under way.
  const silent = createServer((socket) => socket.on("error", () => {}).resume());
  onTestFinished(() => void silent.close());
  await once(silent.listen(0, "127.0.0.1"), "listening");
  const images = site.images({ folder: join(dir, "images"), maxBytes: 0 });
  const reference = parseReference(`127.0.0.1:${(silent.address() as AddressInfo).port}/a:b`);
  const source = { reference, allowsHttp: true, logins: [], silenceMs: 600_000 };
  await many(async (index) => {
    const wanted = new AbortController();
    const pull = images.pull({ uid: `${index}`, container: "c" }, source, false, wanted.signal);
    await site.exists(dir);
    wanted.abort();
    await expect(pull).rejects.toThrow("aborted");
  });
  await eventually(() => readdirSync(join(dir, "images/work"))).toEqual([]);

  writeFileSync(join(dir, "0.0.log"), record("one"));
  await many(async () => {
    const log = site.readLog(dir, 0, { ...whole, follow: true, signal: new AbortController().signal });
    await log.next();
    await log.return(undefined);
  });
  expect(await pidOf(site)).toBe(pid);
  await eventually(() => readdirSync(`/proc/${pid}/fd`).length).toBeLessThan(100);
});
