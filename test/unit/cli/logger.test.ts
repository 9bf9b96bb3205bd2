import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createLogger, type LoggerOptions } from "../../../src/telemetry/logger.ts";

function logger(options: LoggerOptions & { isTTY?: boolean } = {}) {
  const stream = Object.assign(new PassThrough({ encoding: "utf8" }), { isTTY: options.isTTY });
  return { log: createLogger({ env: {}, ...options, stream }), stream, read: () => stream.read() ?? "" };
}

test("JSON has the level as a word, an ISO time, and errors as their messages", () => {
  const { log, read } = logger();
  log.child({ node: "a", cause: new Error("why") }).warn({ err: new Error("boom"), level: 3, big: 1n }, "100%s");
  expect(JSON.parse(read())).toEqual({
    level: "warn",
    time: expect.stringMatching(/^\d{4}-.*T.*Z$/),
    msg: "100%s",
    node: "a",
    cause: "why",
    err: "boom",
    _level: 3,
    big: 1,
  });
});

test("what is below the level is left out, by children too", () => {
  const { log, read } = logger({ level: "warn" });
  log.info({}, "quiet");
  log.child({}).debug({}, "quiet");
  log.child({}).error({}, "loud");
  expect(JSON.parse(read()).msg).toBe("loud");
});

test("a message without fields is kept", () => {
  const { log, read } = logger();
  (log.info as Function)("hello");
  expect(JSON.parse(read()).msg).toBe("hello");
});

test("text gives the time, the level, the message and the fields", () => {
  const { log, read } = logger({ format: "text" });
  log.info({ pod: "default/a", error: new Error("no\nluck"), ports: [1, 2], gone: undefined }, "started");
  expect(read()).toMatch(/^\d\d:\d\d:\d\d INFO  started pod=default\/a error="no\\nluck" ports=\[1,2\]\n$/);
});

test.each([
  [{}, true],
  [{ NO_COLOR: "1" }, false],
  [{ TERM: "dumb" }, false],
])("on a terminal with %j, colour is %s", (env, colour) => {
  const { log, read } = logger({ isTTY: true, env });
  log.info({}, "a");
  expect(read()).toContain(colour ? "\u001b[32mINFO" : " INFO ");
});

test("no control character reaches the terminal", () => {
  const text = fc.string({ unit: fc.oneof(fc.string({ unit: "binary-ascii" }), fc.constantFrom("\u009b", "\u202e")) });
  fc.assert(
    fc.property(text, text, text, (key, value, message) => {
      const { log, read } = logger({ format: "text" });
      log.info({ [key]: value, nested: [value] }, message);
      expect(read()).toMatch(/^[^\p{Cc}\u202e]+\n$/u);
    }),
  );
});

test("a stalled reader costs lines, which are counted", async () => {
  const { log, stream } = logger();
  for (let i = 0; i < 100; i++) log.info({}, "x".repeat(100_000));
  expect(stream.writableLength).toBeLessThan(5 * 2 ** 20);

  let output = "";
  stream.on("data", (chunk) => (output += chunk));
  await expect.poll(() => stream.writableLength).toBe(0);
  log.info({}, "last");
  await expect.poll(() => output.endsWith('"last"}\n')).toBe(true);
  const records = output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(records.at(-2).lines + records.length - 2).toBe(100);
});
