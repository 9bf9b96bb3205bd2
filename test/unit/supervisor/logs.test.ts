import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { readLog } from "../../../src/pods/supervisor/logs/log-reader.ts";
import { LogWriter } from "../../../src/pods/supervisor/logs/log-writer.ts";
import type { LogOptions } from "../../../src/sdk/provider.ts";

const root = mkdtempSync(join(tmpdir(), "farlet-logs-"));
afterAll(() => rmSync(root, { recursive: true }));

function newLog(limits = { maxFileBytes: 200, maxFiles: 1000 }) {
  const folder = mkdtempSync(join(root, "c"));
  const read = (options: Partial<LogOptions> = {}, instance = 0) =>
    readLog(folder, instance, {
      follow: false,
      timestamps: false,
      tailLines: undefined,
      since: undefined,
      signal: new AbortController().signal,
      ...options,
    });
  const text = async (options?: Partial<LogOptions>, instance?: number) =>
    (await buffer(read(options, instance))).toString("latin1");
  return { folder, writer: new LogWriter(folder, 0, limits, () => {}), read, text };
}

test("any bytes, in any pieces, come back as they were, but for the CR of a CR LF", async () => {
  const piece = fc.oneof(
    fc.uint8Array({ maxLength: 60 }),
    fc.constantFrom("\n", "\n\n", "x".repeat(16_384), "y".repeat(40_000)).map((s) => Buffer.from(s)),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(piece), async (pieces) => {
      const { writer, text } = newLog();
      for (const bytes of pieces) writer.write("stdout", Buffer.from(bytes));
      writer.close();
      expect(await text()).toBe(Buffer.concat(pieces).toString("latin1").replaceAll("\r\n", "\n"));
    }),
    { numRuns: 60 },
  );
});

test("the tail is the last lines, across files", async () => {
  await fc.assert(
    fc.asyncProperty(fc.nat(30), fc.nat(35), async (count, tailLines) => {
      const { writer, text } = newLog();
      const lines = Array.from({ length: count }, (_, line) => `${line}\n`);
      for (const line of lines) writer.write("stderr", Buffer.from(line));
      writer.close();
      expect(await text({ tailLines })).toBe(lines.slice(Math.max(0, count - tailLines)).join(""));
    }),
    { numRuns: 60 },
  );
});

test("a long line has one timestamp, and the two streams do not cut into each other's lines", async () => {
  const { writer, text } = newLog();
  writer.write("stdout", Buffer.from("half"));
  writer.write("stderr", Buffer.from(`${"e".repeat(20_000)}\n`));
  writer.write("stdout", Buffer.from(" a line\n"));
  writer.close();
  expect((await text({ timestamps: true })).replaceAll(/^\S{30} /gm, "T ")).toBe(
    `T ${"e".repeat(20_000)}\nT half a line\n`,
  );
});

test("rotation bounds the files, and a follower reads on through it to the end", async () => {
  const { folder, writer, read, text } = newLog({ maxFileBytes: 10, maxFiles: 3 });
  const follower = read({ follow: true });
  for (let line = 0; line < 10; line++) {
    const next = follower.next();
    writer.write("stdout", Buffer.from(`${line}\n`));
    expect(String((await next).value)).toBe(`${line}\n`);
  }
  const end = follower.next();
  writer.close();
  expect((await end).done).toBe(true);
  expect([await text(), readdirSync(folder).length]).toEqual(["7\n8\n9\n", 4]);
});

test("only the previous instance is kept", async () => {
  const { folder, writer, text } = newLog();
  writer.close();
  for (const instance of [1, 2]) {
    const next = new LogWriter(folder, instance, { maxFileBytes: 100, maxFiles: 2 }, () => {});
    next.write("stdout", Buffer.from(`run ${instance}`));
    next.close();
  }
  expect([await text({}, 1), await text({}, 2), readdirSync(folder).some((name) => name.startsWith("0."))]).toEqual([
    "run 1",
    "run 2",
    false,
  ]);
});
