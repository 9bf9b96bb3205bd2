import { EventEmitter } from "node:events";
import { expect, test } from "vitest";
import { watchSignals } from "../../../src/cli/signals.ts";

test.each([
  ["SIGINT", "SIGINT", 5, []],
  ["SIGINT", "SIGINT", 1500, [130]],
  ["SIGHUP", "SIGTERM", 1500, [143]],
  ["SIGTERM", "SIGHUP", 1500, []],
])("%s stops, and %s after %d ms exits with %j", (first, second, afterMs, codes) => {
  const source = new EventEmitter();
  const stop = new AbortController();
  const exits: number[] = [];
  let time = 5000;
  watchSignals(
    source,
    stop,
    (code) => exits.push(code),
    () => time,
  );

  source.emit(first);
  expect(stop.signal.aborted).toBe(true);
  time += afterMs;
  source.emit(second);
  expect(exits).toEqual(codes);
});
