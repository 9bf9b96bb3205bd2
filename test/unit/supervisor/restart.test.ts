import { expect, test } from "vitest";
import { formatDuration } from "../../../src/data/duration.ts";
import { restartDelayMs, shouldRestart } from "../../../src/pods/supervisor/pod/restart.ts";

const limits = { initialMs: 10_000, maxMs: 300_000 };

test("the waits are the kubelet's", () => {
  let delay: number | undefined;
  const waits = Array.from({ length: 8 }, () => formatDuration((delay = restartDelayMs(limits, delay, 1000))));
  expect(waits).toEqual(["0s", "10s", "20s", "40s", "1m20s", "2m40s", "5m0s", "5m0s"]);
  expect(restartDelayMs(limits, delay, 601_000)).toBe(0);
});

test.for([
  ["regular", "Always", [true, true]],
  ["regular", "OnFailure", [false, true]],
  ["regular", "Never", [false, false]],
  ["init", "Always", [false, true]],
  ["init", "Never", [false, false]],
  ["sidecar", "Never", [true, true]],
  ["ephemeral", "Always", [false, false]],
] as const)("a container of kind %s under %s restarts after success and failure: %j", ([kind, policy, expected]) => {
  expect([0, 1].map((exitCode) => shouldRestart(kind, policy, exitCode))).toEqual(expected);
});
