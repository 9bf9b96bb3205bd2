import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { sameJson } from "../../../src/kube/api/equality.ts";
import { isTerminal } from "../../../src/kube/api/pods.ts";
import type { Pod, PodSpec } from "../../../src/kube/api/types.ts";
import { mistakeIn } from "../../../src/kubelet/pod/check-facts.ts";
import { isOnlyStarting, podStatus, type StatusInputs } from "../../../src/kubelet/pod/status/pod-status.ts";
import type { ContainerFacts } from "../../../src/sdk/provider.ts";

const running: ContainerFacts = { state: { running: { startedAt: "2026-01-01T00:00:00.500Z" } } };
const exited = (exitCode: number): ContainerFacts => ({ state: { terminated: { exitCode } } });
const backingOff = (exitCode: number): ContainerFacts => ({
  state: { waiting: { reason: "CrashLoopBackOff" } },
  lastState: exited(exitCode).state,
});

function podOf(spec: Partial<PodSpec>): Pod {
  return {
    metadata: { name: "p", namespace: "n", uid: "u" },
    spec: { containers: [{ name: "a" }, { name: "b" }], ...spec },
  };
}

function derive(pod: Pod, containers: Record<string, ContainerFacts>, more: Partial<StatusInputs> = {}) {
  const usual = { problem: undefined, stopped: false, hostIP: "10.0.0.1", readiness: "free", nowMs: 0 };
  return podStatus(pod, { facts: { containers }, ...usual, ...more });
}

const conditionOf = (status: Pod["status"], type: string) => status?.conditions?.find((c) => c.type === type);

test("each end that comes without a time gets its own", () => {
  const ends = [{ ...running, lastState: exited(137).state, restartCount: 1 }, backingOff(137), backingOff(137)];
  let pod = podOf({});
  const times = ends.map((a, minute) => {
    pod = { ...pod, status: derive(pod, { a }, { nowMs: minute * 60_000 }) };
    return pod.status?.containerStatuses?.[0].lastState?.terminated?.finishedAt?.slice(14, 16);
  });
  expect(times).toEqual(["00", "01", "01"]);
});

describe("the phase", () => {
  test.for([
    ["Always", { a: running }, "Pending"],
    ["Always", { a: running, b: backingOff(1) }, "Running"],
    ["Always", { a: exited(0), b: exited(0) }, "Running"],
    ["OnFailure", { a: exited(0), b: backingOff(1) }, "Running"],
    ["OnFailure", { a: exited(0), b: exited(0) }, "Succeeded"],
    ["Never", { a: exited(1), b: running }, "Running"],
    ["Never", { a: exited(1), b: exited(0) }, "Failed"],
    ["Never", { a: exited(1) }, "Pending"],
  ] as const)("under %s with %j is %s", ([restartPolicy, containers, phase]) => {
    expect(derive(podOf({ restartPolicy }), containers).phase).toBe(phase);
  });

  const initContainers = [{ name: "side", restartPolicy: "Always" }, { name: "init" }];
  test.for([
    ["Never", { side: running, init: exited(1) }, "Pending"],
    ["Never", { side: exited(143), init: exited(1) }, "Failed"],
    ["Always", { side: running, init: backingOff(1) }, "Pending"],
    ["Never", { side: running, init: exited(0), a: exited(0), b: exited(0) }, "Running"],
    ["Never", { side: exited(143), init: exited(0), a: exited(0), b: exited(0) }, "Succeeded"],
  ] as const)("with a sidecar and an init container under %s with %j is %s", ([restartPolicy, containers, phase]) => {
    expect(derive(podOf({ restartPolicy, initContainers }), containers).phase).toBe(phase);
  });

  const retries = {
    restartPolicy: "Never",
    restartPolicyRules: [{ action: "Restart", exitCodes: { operator: "In", values: [42] } }],
  };
  test.for([
    ["Never", retries, 42, "Running"],
    ["Never", retries, 1, "Failed"],
    ["Never", { restartPolicy: "OnFailure" }, 1, "Running"],
    ["Never", { restartPolicy: "Always" }, 0, "Running"],
    ["Always", { restartPolicy: "Never" }, 0, "Succeeded"],
  ] as const)("under %s, of a container with %j that exits with %i, is %s", ([restartPolicy, own, code, phase]) => {
    const pod = podOf({ restartPolicy, containers: [{ name: "a", ...own }] });
    const status = derive(pod, { a: exited(code) });
    expect(status.phase).toBe(phase);
    const next = derive({ ...pod, status }, { a: { ...running, restartCount: 1 } });
    expect(Boolean(next.containerStatuses?.[0].state?.running)).toBe(phase === "Running");
  });

  test("of a pod whose init container is restarted by its own rule stays Pending", () => {
    const pod = podOf({ restartPolicy: "Never", initContainers: [{ name: "init", ...retries }] });
    expect([42, 1].map((code) => derive(pod, { init: exited(code) }).phase)).toEqual(["Pending", "Failed"]);
  });

  test("of a stopped pod is never a success that nobody saw", () => {
    const status = derive(podOf({}), { a: exited(0), b: running }, { stopped: true });
    expect([status.phase, status.containerStatuses?.[1]?.state?.terminated?.exitCode]).toEqual(["Failed", 137]);
  });
});

test("conditions name the containers that hold them back", () => {
  const status = derive(podOf({ initContainers: [{ name: "init" }] }), { init: running });
  expect(conditionOf(status, "Initialized")?.message).toBe("containers with incomplete status: [init]");
  expect(conditionOf(status, "Ready")).toMatchObject({
    reason: "ContainersNotReady",
    message: "containers with unready status: [a b]",
  });
  expect(status.containerStatuses?.[0]?.state).toEqual({ waiting: { reason: "PodInitializing" } });
  expect(isOnlyStarting(status)).toBe(true);
});

test("only its init containers tell that a pod with some is queued", () => {
  const waiting = { reason: "SlurmPending", message: "" };
  const status = derive(podOf({ initContainers: [{ name: "init" }] }), {}, { facts: { containers: {}, waiting } });
  const reasons = [status.initContainerStatuses, status.containerStatuses].map(
    (list) => list?.[0].state?.waiting?.reason,
  );
  expect([status.reason, ...reasons]).toEqual(["SlurmPending", "SlurmPending", "PodInitializing"]);
});

test("a pod is not made Ready again while its node is not", () => {
  const status = derive(podOf({}), { a: running, b: running }, { readiness: "kept" });
  expect([conditionOf(status, "Ready")?.status, conditionOf(status, "ContainersReady")?.status]).toEqual([
    "False",
    "True",
  ]);
});

test("a container that the API server will not let run again keeps its end", () => {
  const pod = podOf({ restartPolicy: "OnFailure", initContainers: [{ name: "init" }] });
  const status = derive(
    { ...pod, status: derive(pod, { init: exited(0), a: running }) },
    { init: running, a: backingOff(137) },
  );
  expect([
    status.initContainerStatuses?.[0]?.state?.terminated?.exitCode,
    status.containerStatuses?.[0]?.ready,
  ]).toEqual([0, false]);
});

test("a container may be named like a property of every object", () => {
  expect(derive(podOf({ containers: [{ name: "constructor" }] }), {}).phase).toBe("Pending");
});

describe("over any series of reports", () => {
  const code = fc.constantFrom(0, 1, 137);
  const facts = fc.oneof(
    fc.record({
      state: fc.constant(running.state),
      ready: fc.boolean(),
      started: fc.boolean(),
      restartCount: fc.nat(3),
    }),
    code.map(exited),
    code.map(backingOff),
    fc.constant({ state: { ...running.state, ...exited(2).state } }),
  );
  const step = fc.record({
    containers: fc.record({ init: facts, a: facts, b: facts }, { requiredKeys: [] }),
    stopped: fc.boolean(),
    problem: fc.constantFrom(undefined, { kind: "passing" as const, reason: "Busy", message: "later" }),
  });
  const foreign = { type: "example.com/other", status: "True" };

  /** Each status with the one before it, and the one that the same inputs give again later. */
  const histories = fc
    .tuple(fc.constantFrom("Always", "OnFailure", "Never"), fc.array(step, { minLength: 1, maxLength: 6 }))
    .map(([restartPolicy, steps]) => {
      let pod: Pod = {
        ...podOf({ restartPolicy, initContainers: [{ name: "init" }] }),
        status: { conditions: [foreign], qosClass: "Burstable" },
      };
      return steps.map(({ containers, ...inputs }, index) => {
        const before = pod.status!;
        pod = {
          ...pod,
          status: JSON.parse(JSON.stringify(derive(pod, containers, { ...inputs, nowMs: index * 10_000 }))),
        };
        return { before, status: pod.status!, again: derive(pod, containers, { ...inputs, nowMs: 999_000 }) };
      });
    });
  const always = (check: (moment: typeof histories extends fc.Arbitrary<(infer T)[]> ? T : never) => void) =>
    fc.assert(
      fc.property(histories, (moments) => moments.forEach(check)),
      { numRuns: 500 },
    );

  test("a terminal phase never changes", () => {
    always(({ before, status }) => expect(status.phase).toBe(isTerminal(before.phase) ? before.phase : status.phase));
  });

  test("the same facts ask for no second write", () => {
    always(({ status, again }) => expect(sameJson(status, again) ? status : again).toEqual(status));
  });

  test("what others wrote survives", () => {
    always(({ status }) => expect([status.conditions?.[0], status.qosClass]).toEqual([foreign, "Burstable"]));
  });

  test("a container has one state, and its restart count never falls", () => {
    always(({ before, status }) => {
      for (const [index, { state, restartCount }] of status.containerStatuses!.entries()) {
        expect(Object.keys(state!)).toHaveLength(1);
        expect(restartCount).toBeGreaterThanOrEqual(before.containerStatuses?.[index]?.restartCount ?? 0);
      }
    });
  });

  test("a pod turns terminal only once nothing runs", () => {
    always(({ before, status }) => {
      const runs = [...status.initContainerStatuses!, ...status.containerStatuses!].some(({ state }) => state?.running);
      expect(runs && isTerminal(status.phase) && !isTerminal(before.phase)).toBe(false);
    });
  });
});

test.for([
  {},
  ...["ContainerCreating", "PodInitializing"].map((reason) => ({ a: { state: { waiting: { reason } } } })),
])("a pod that failed before it began shows why on its containers, where kubectl looks: %j", (containers) => {
  const failure = { reason: "OutOfcpu", message: "too much" };
  const status = derive(podOf({}), {}, { facts: { containers, failure } });
  expect(status).toMatchObject({ phase: "Failed", ...failure });
  expect(status.containerStatuses!.map(({ state }) => state)).toEqual([{ waiting: failure }, { waiting: failure }]);
});

test("a report with a time that is none is a mistake", () => {
  const report = (startedAt: string) => ({ containers: { a: { state: { running: { startedAt } } } } });
  expect(mistakeIn(report("yesterday"), podOf({}).spec)).toBe("containers.a.state must have times in RFC 3339");
  expect(mistakeIn(report("2026-01-01T00:00:00Z"), podOf({}).spec)).toBeUndefined();
});
