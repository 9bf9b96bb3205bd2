import { expect, test } from "vitest";
import { formatDuration } from "../../../src/data/duration.ts";
import { nextBackoff, restartDelayMs, shouldRestart } from "../../../src/pods/supervisor/pod/restart.ts";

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
  expect([0, 1].map((exitCode) => shouldRestart({ kind }, { restartPolicy: policy }, exitCode))).toEqual(expected);
});

test("a container's own policy and rules come before its pod's", () => {
  const restartPolicyRules = [{ action: "Restart", exitCodes: { operator: "In", values: [42] } }];
  const container = { kind: "regular", restartPolicy: "Never", restartPolicyRules } as const;
  expect([0, 1, 42].map((code) => shouldRestart(container, { restartPolicy: "Always" }, code, true))).toEqual([
    false,
    false,
    true,
  ]);
  expect(shouldRestart({ kind: "regular", restartPolicy: "OnFailure" }, { restartPolicy: "Never" }, 0, true)).toBe(
    true,
  );
});

test("a container that fails its liveness probe after 18 s restarts when a kubelet's does", () => {
  let [now, endBefore, backoffMs]: [number, number, number | undefined] = [0, NaN, undefined];
  const restarts = Array.from({ length: 4 }, () => {
    now += 18_000;
    const next = nextBackoff(limits, backoffMs, { ranMs: 18_000, unhealthy: true, sinceEndBeforeMs: now - endBefore });
    [endBefore, backoffMs] = [now, next.backoffMs];
    return (now += next.waits ? next.backoffMs! : 0) / 1000;
  });
  expect(restarts).toEqual([18, 36, 54, 92]);
});
