import fc from "fast-check";
import { expect, test } from "vitest";
import { jobWords } from "../../../src/pods/protocol/job.ts";
import { failedByItself, judgeJob } from "../../../src/providers/slurm/job-facts.ts";

const running = { c: { state: { running: {} }, ready: true } };
const exited = (exitCode: number) => ({ c: { state: { terminated: { exitCode } } } });
const record = (containers, more = {}) => ({ containers: { c: { facts: containers.c } }, finished: false, ...more });
const judge = (state: string | undefined, more = {}) =>
  judgeJob({
    id: "7",
    job:
      state === "purged" || state === undefined
        ? state
        : { state, reason: state === "FAILED" ? "NonZeroExitCode" : "", hosts: "" },
    hadStarted: true,
    status: record(running),
    undisturbed: running,
    isRegular: () => true,
    output: "",
    settled: false,
    stopping: false,
    ...more,
  });
const unstarted = { hadStarted: false, status: undefined, undisturbed: {} };

const ends = {
  FAILED: "SlurmJobFailed",
  CANCELLED: "SlurmJobCancelled",
  TIMEOUT: "DeadlineExceeded",
  DEADLINE: "DeadlineExceeded",
  OUT_OF_MEMORY: "OOMKilled",
  NODE_FAIL: "SlurmNodeFail",
  BOOT_FAIL: "SlurmBootFail",
  PREEMPTED: "SlurmJobPreempted",
};
const passing = [undefined, "RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT", "RESIZING", "OF_A_LATER_SLURM"];
const requeued = ["REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"];

test.for(Object.entries(ends))("%s fails the pod with %s, started or not", ([state, reason]) => {
  const interrupted = { status: record(exited(0), { finished: true, signalled: "terminated" }) };
  for (const inputs of [{}, unstarted, interrupted]) {
    expect(judge(state, { ...inputs, settled: state === "FAILED" })).toMatchObject({
      over: true,
      failure:
        state === "FAILED" && inputs === interrupted
          ? { reason: "SlurmJobSignalled" }
          : { reason, message: expect.stringContaining(state) },
    });
  }
});

test.for(passing)("%s changes nothing", (state) => {
  expect(judge(state)).toEqual({ containers: running, over: false });
});

test.for(requeued)("%s keeps a pod waiting that never started, and fails one that did", (state) => {
  expect(judge(state, unstarted)).toMatchObject({ over: false, waiting: { message: `Slurm job 7 is ${state}.` } });
  expect(judge(state)).toMatchObject({ over: true, failure: { reason: "SlurmJobRequeued" } });
});

test("a job that boots waits, and one that is halted is not ready", () => {
  expect(judge("CONFIGURING", unstarted).waiting?.message).toContain("CONFIGURING");
  for (const state of ["SUSPENDED", "STOPPED"])
    expect(judge(state)).toMatchObject({ over: false, containers: { c: { ready: false } } });
});

test("an answer from before the start does not read as a requeue", () => {
  expect(judge("PENDING", { hadStarted: false })).toEqual({ containers: running, over: false });
});

test("a record that shows late is waited for, but not for ever", () => {
  for (const state of ["COMPLETED", "FAILED", "purged"]) {
    expect(judge(state)).toEqual({ containers: running, over: false });
    expect(judge(state, { status: record(exited(3), { finished: true }) })).toEqual({
      containers: exited(3),
      over: true,
    });
  }
  expect(judge("COMPLETED", { settled: true }).failure?.reason).toBe("SlurmJobFailed");
  expect(judge("purged", { settled: true }).failure?.reason).toBe("SlurmJobLost");
});

test("a purged job's output tells why it ended", () => {
  const output = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n";
  expect(judge("purged", { output }).failure?.reason).toBe("DeadlineExceeded");
});

test("no end that Slurm's signal may have caused is shown as a success", () => {
  const state = fc.constantFrom(...Object.keys(ends), ...passing, ...requeued, "COMPLETED", "purged", "SUSPENDED");
  fc.assert(
    fc.property(state, fc.boolean(), fc.boolean(), (seen, finished, settled) => {
      const { containers, failure } = judge(seen, {
        settled,
        status: record(exited(0), { finished, signalled: "terminated" }),
      });
      expect(failure ?? containers.c.state.running).toBeDefined();
    }),
    { numRuns: 300 },
  );
});

test("only an end that is nobody's wish and no fault of the pod's is a disruption", () => {
  const disrupted = Object.keys(ends).filter((state) => judge(state, { settled: true }).disruption);
  expect(disrupted).toEqual(["NODE_FAIL", "BOOT_FAIL", "PREEMPTED"]);
  const words = { "CANCELLED AT 0 DUE TO PREEMPTION": "SlurmJobPreempted", "DUE TO JOB REQUEUE": "SlurmJobRequeued" };
  for (const [output, reason] of Object.entries(words))
    expect(judge("purged", { output }).disruption?.reason).toBe(reason);
  const ranAgain = { output: `the supervisor failed: ${jobWords.requeued}` };
  expect(judge("FAILED", ranAgain).disruption?.reason).toBe("SlurmJobRequeued");
});

test("a launch that a host refuses is no disruption, whatever the host is called", () => {
  const output = "srun: error: Task launch for StepId=7.0 failed on node socket1: Unable to satisfy cpu bind request\n";
  const { failure, disruption } = judge("FAILED", { output, settled: true });
  expect([failure?.reason, disruption]).toEqual(["SlurmJobFailed", undefined]);
});

test.for([
  "Task launch for StepId=7.0 failed on node n2: Zero Bytes were transmitted or received",
  "Task launch for StepId=7.0 failed on node n2: Communication connection failure",
  "step_launch_notify_io_failure: aborting, io error with slurmstepd on node 1",
  "Node failure on n2",
])("a job that failed after srun's %j lost a host, unless its pod ended by itself", (words) => {
  const output = `srun: error: ${words}\nsrun: error: n1: task 0: Killed\n`;
  const { failure, disruption } = judge("FAILED", { output, settled: true });
  expect(failure).toEqual({ reason: "SlurmNodeFail", message: expect.stringContaining(words) });
  expect([disruption, failedByItself({ state: "FAILED", reason: "" }, failure!)]).toEqual([failure, true]);
  expect(judge("FAILED", { output }).over).toBe(false);
  expect(judge("FAILED", { output, status: record(exited(3), { finished: true }) }).failure).toBeUndefined();
});

test("a supervisor's own failure and disruption reach the pod, and no exit with 0 comes before them", () => {
  const causes = {
    failure: { reason: "Evicted", message: "m" },
    disruption: { reason: "TerminationByKubelet", message: "m" },
  };
  for (const [name, cause] of Object.entries(causes)) {
    const stopping = judge("RUNNING", { status: record(exited(0), { [name]: cause }) });
    expect(stopping).toMatchObject({ over: false, containers: { c: { state: { running: {} } } } });
    expect(stopping.failure).toBeUndefined();
  }
  for (const state of ["RUNNING", "FAILED", "CANCELLED", "purged"]) {
    expect(judge(state, { status: record(exited(0), { ...causes, finished: true }) })).toMatchObject({
      ...causes,
      containers: { c: { state: { terminated: { exitCode: 0, reason: "Evicted" } } } },
    });
  }
});
