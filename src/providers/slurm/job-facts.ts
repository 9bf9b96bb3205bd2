/** What a job's state and its supervisor's record say of the pod. The record has the exit codes, and Slurm the reasons. */
import type { Cause, PodFacts } from "../../provider.ts";
import type { SupervisorStatus } from "../../supervised/remote/remote-supervisor.ts";
import { containerFacts } from "../../supervised/status-facts.ts";
import type { Job } from "./queue.ts";

export interface JobInputs {
  id: string;
  /** What Slurm last said. Undefined until it has said anything since the submission. */
  job: Pick<Job, "state" | "reason" | "hosts"> | "purged" | undefined;
  /** The supervisor was known to have started before Slurm was last asked. */
  hadStarted: boolean;
  status: SupervisorStatus | undefined;
  /** The containers as they last were while no signal of Slurm's cast doubt on them. */
  undisturbed: PodFacts["containers"];
  /** The end of the job's own output. Asked for only once the job has ended. */
  output(): string;
  /** The job has been over for so long that all its files must show. */
  settled: boolean;
  /** farlet itself is ending the pod. */
  stopping: boolean;
}

export interface JobVerdict extends Pick<PodFacts, "containers" | "waiting" | "failure"> {
  /** Nothing of the pod runs or will run again. */
  over: boolean;
}

const ends = new Map<string, [reason: string, what: string]>([
  ["CANCELLED", ["SlurmJobCancelled", "was cancelled"]],
  ["TIMEOUT", ["DeadlineExceeded", "reached its time limit"]],
  ["DEADLINE", ["DeadlineExceeded", "missed its deadline"]],
  ["OUT_OF_MEMORY", ["OOMKilled", "ran out of memory"]],
  ["NODE_FAIL", ["SlurmNodeFail", "lost its host"]],
  ["BOOT_FAIL", ["SlurmBootFail", "got a host that did not boot"]],
  ["PREEMPTED", ["SlurmJobPreempted", "was preempted"]],
  ["REVOKED", ["SlurmJobRevoked", "was moved to another cluster"]],
  ["FAILED", ["SlurmJobFailed", "failed"]],
  ["COMPLETED", ["SlurmJobFailed", "ended before its pod did"]],
]);
const queued = /^(PENDING|REQUEUE\w*|RESV_DEL_HOLD|SPECIAL_EXIT|EXPEDITING)$/;

/** What Slurm writes into the output of a job that it ends, which outlasts its own record. The first that fits counts. */
const lastWords: [RegExp, string][] = [
  [/DUE TO TIME LIMIT/, "TIMEOUT"],
  [/DUE TO PREEMPTION/, "PREEMPTED"],
  [/DUE TO NODE FAILURE/, "NODE_FAIL"],
  [/Exceeded job memory limit|oom[-_]kill event/, "OUT_OF_MEMORY"],
  [/\*\*\* JOB \d+ ON \S+ CANCELLED AT/, "CANCELLED"],
];

export function hasEnded(job: JobInputs["job"]): boolean {
  return job === "purged" || ends.has(job?.state ?? "");
}

/** A state that only the output tells: the job was purged, or Slurm's own limit on memory killed it, which is FAILED. */
function stateOf({ job }: JobInputs, output: string): string | undefined {
  const told = lastWords.find(([pattern]) => pattern.test(output))?.[1];
  if (typeof job !== "object") return told;
  return job.state === "FAILED" && told === "OUT_OF_MEMORY" ? told : job.state;
}

function failureOf(inputs: JobInputs, state: string | undefined, output: string): Cause {
  const { id, job, status } = inputs;
  const end = ends.get(state ?? "");
  if (!end)
    return { reason: "SlurmJobLost", message: `Slurm no longer knows job ${id}, which left no record of its end.` };
  if (state === "COMPLETED" && status?.signalled) {
    return { reason: "SlurmJobSignalled", message: `Slurm job ${id} was sent a signal to end.` };
  }
  const slurmReason = typeof job === "object" && job.reason ? `, ${job.reason}` : "";
  const said = state === "FAILED" || state === "COMPLETED" ? output.trim().slice(-500) : "";
  return { reason: end[0], message: `Slurm job ${id} ${end[1]} (${state}${slurmReason})${said ? `: ${said}` : "."}` };
}

function mapContainers(
  containers: PodFacts["containers"],
  change: (facts: PodFacts["containers"][string]) => PodFacts["containers"][string],
): PodFacts["containers"] {
  return Object.fromEntries(Object.entries(containers).map(([name, facts]) => [name, change(facts)]));
}

function killedForMemory(containers: PodFacts["containers"]): PodFacts["containers"] {
  return mapContainers(containers, (facts) => {
    const { running, terminated } = facts.state;
    if (!running && terminated?.exitCode !== 137) return facts;
    return { ...facts, state: { terminated: { ...running, ...terminated, exitCode: 137, reason: "OOMKilled" } } };
  });
}

function afterEnd(inputs: JobInputs, containers: PodFacts["containers"]): JobVerdict | undefined {
  const { status, settled, stopping } = inputs;
  const output = inputs.output();
  const state = stateOf(inputs, output);
  // A supervisor exits with 0 only after it has recorded the pod's end, so the record is on its way.
  const endedByItself = state === "COMPLETED" || state === undefined;
  if (endedByItself && !status?.finished && !settled) return undefined;
  if (stopping || (endedByItself && status?.finished && status.signalled !== "terminated")) {
    return { containers, failure: status?.failure, over: true };
  }
  const failure = failureOf(inputs, state, output);
  const ended = state === "OUT_OF_MEMORY" ? killedForMemory(containers) : containers;
  return { containers: ended, failure, waiting: failure, over: true };
}

export function judgeJob(inputs: JobInputs): JobVerdict {
  const { id, job, hadStarted, status, undisturbed, stopping } = inputs;
  const recorded = status ? containerFacts(status) : undisturbed;
  const believed = !status?.signalled || stopping;
  if (status?.finished && believed) return { containers: recorded, failure: status.failure, over: true };
  const ended = hasEnded(job) && afterEnd(inputs, recorded);
  if (ended) return ended;

  const { state = "", reason = "" } = typeof job === "object" ? job : {};
  if (queued.test(state) && hadStarted) {
    const failure = { reason: "SlurmJobRequeued", message: `Slurm put job ${id} back in the queue (${state}).` };
    return { containers: recorded, failure, over: true };
  }
  const halted = state === "SUSPENDED" || state === "STOPPED" || status?.signalled === "terminated";
  const containers = believed ? recorded : undisturbed;
  const waits = !status && (state === "CONFIGURING" || (queued.test(state) && (reason !== "" || state !== "PENDING")));
  return {
    containers: halted ? mapContainers(containers, (facts) => ({ ...facts, ready: false })) : containers,
    waiting: waits
      ? { reason: "SlurmPending", message: `Slurm job ${id} is ${state}${reason && `: ${reason}`}.` }
      : undefined,
    over: false,
  };
}
