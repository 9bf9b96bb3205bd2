/** What a job's state and its supervisor's record say of the pod. The record has the exit codes, and Slurm the reasons. */

import { timestamp } from "../../exports/kube.ts";
import { containerFacts, jobWords, preempted, type SupervisorStatus } from "../../exports/pods.ts";
import type { Cause, PodFacts } from "../../exports/sdk.ts";
import type { Job } from "./queue.ts";

export interface JobInputs {
  id: string;
  /** What Slurm last said. Undefined until it has said anything since the submission. */
  job: (Omit<Job, "id" | "key" | "timeLimit"> & Partial<Job>) | "purged" | undefined;
  /** The supervisor was known to have started before Slurm was last asked. */
  hadStarted: boolean;
  status: SupervisorStatus | undefined;
  /** The containers as they last were while neither a signal of Slurm's nor a failure cast doubt on them. */
  undisturbed: PodFacts["containers"];
  /** Asked only of a pod that has failed. */
  isRegular(this: void, container: string): boolean;
  /** The end of the job's own output. It counts only once the job has ended. */
  output: string;
  /** The job has been over for so long that all its files must show. */
  settled: boolean;
  /** farlet itself is ending the pod. */
  stopping: boolean;
  /** The job is a pool's, so its failure is none of the pod's. */
  isPooled?: boolean;
}

export interface JobVerdict extends Pick<PodFacts, "containers" | "waiting" | "failure" | "disruption"> {
  /** Nothing of the pod runs or will run again. */
  over: boolean;
}

const nodeFail = "SlurmNodeFail";
const ends = new Map<string, [reason: string, what: string]>([
  ["CANCELLED", ["SlurmJobCancelled", "was cancelled"]],
  ["TIMEOUT", ["DeadlineExceeded", "reached its time limit"]],
  ["DEADLINE", ["DeadlineExceeded", "missed its deadline"]],
  ["OUT_OF_MEMORY", ["OOMKilled", "ran out of memory"]],
  ["NODE_FAIL", [nodeFail, "lost its host"]],
  ["BOOT_FAIL", ["SlurmBootFail", "got a host that did not boot"]],
  ["PREEMPTED", [preempted, "was preempted"]],
  ["REVOKED", ["SlurmJobRevoked", "was moved to another cluster"]],
  ["FAILED", ["SlurmJobFailed", "failed"]],
  ["COMPLETED", ["SlurmJobFailed", "ended before its pod did"]],
]);
/** Ends that are no fault of the pod's, nor anyone's wish for it. */
const disruptions = new Set([
  preempted,
  nodeFail,
  "SlurmBootFail",
  "SlurmJobRequeued",
  "SlurmJobRevoked",
  "SlurmJobLost",
]);
const queued = /^(PENDING|REQUEUE\w*|RESV_DEL_HOLD|SPECIAL_EXIT|EXPEDITING)$/;

/** What Slurm writes into the output of a job that it ends, which outlasts its own record. The first that fits counts. */
const outputCauses: [RegExp, string][] = [
  [new RegExp(`DUE TO JOB REQUEUE|${jobWords.requeued}`), "REQUEUED"],
  [/DUE TO TIME LIMIT/, "TIMEOUT"],
  [/DUE TO PREEMPTION/, "PREEMPTED"],
  [/DUE TO NODE FAILURE/, "NODE_FAIL"],
  [/Exceeded job memory limit|oom[-_]kill event/, "OUT_OF_MEMORY"],
  [/\*\*\* JOB \d+ ON \S+ CANCELLED AT/, "CANCELLED"],
];

/** A host that answers and refuses a launch would refuse the next pod's too, so that is no disruption. */
const unreachable = "communication|connect|socket|zero bytes|(send|receive) failure|broken pipe|no route|unreachable";
/** srun may give up on a host before slurmctld does, and the job then ends as FAILED. */
const hostLost = new RegExp(
  `^srun: error: (Task launch for \\S+ failed on node \\S+ .*(${unreachable})|.*io error with slurmstepd|Node failure on).*`,
  "im",
);

/** The supervisor is ending a pod that will have failed, however its containers end. */
export function isFailing({ failure, disruption, eviction }: SupervisorStatus): boolean {
  return (failure ?? disruption ?? eviction) !== undefined;
}

export function hasEnded(job: JobInputs["job"]): boolean {
  return job === "purged" || ends.has(job?.state ?? "");
}

/** The job's script failed or ended early, where Slurm did not end it. */
export function failedByItself(job: JobInputs["job"], { reason }: Cause): boolean {
  return reason === "SlurmJobFailed" || (reason === nodeFail && typeof job === "object" && job.state === "FAILED");
}

/** A state that only the output tells: the job was purged, or it is FAILED since it ran again or was killed for memory. */
function stateOf({ job, output }: JobInputs): string | undefined {
  const told = outputCauses.find(([pattern]) => pattern.test(output))?.[1];
  if (typeof job !== "object") return told;
  return job.state === "FAILED" && (told === "OUT_OF_MEMORY" || told === "REQUEUED") ? told : job.state;
}

function requeued(id: string, state: string): Cause {
  return { reason: "SlurmJobRequeued", message: `Slurm put job ${id} back in the queue (${state}).` };
}

function failureOf(inputs: JobInputs, state: string | undefined): Cause {
  const { id, job, status, output } = inputs;
  if (state === "REQUEUED") return requeued(id, state);
  const end = ends.get(state ?? "");
  if (!end)
    return { reason: "SlurmJobLost", message: `Slurm no longer knows job ${id}, which left no record of its end.` };
  const lost = state === "FAILED" && hostLost.exec(output)?.[0];
  if (lost) return { reason: nodeFail, message: `Slurm job ${id} lost a host (${state}): ${lost}` };
  if ((state === "COMPLETED" || state === "FAILED") && status?.signalled === "terminated") {
    return { reason: "SlurmJobSignalled", message: `Slurm job ${id} was sent a signal to end.` };
  }
  const slurmReason = typeof job === "object" && job.reason ? `, ${job.reason}` : "";
  const said = state === "FAILED" || state === "COMPLETED" ? output.trim().slice(-500) : "";
  return { reason: end[0], message: `Slurm job ${id} ${end[1]} (${state}${slurmReason})${said ? `: ${said}` : "."}` };
}

function mapContainers(
  containers: PodFacts["containers"],
  change: (facts: PodFacts["containers"][string], name: string) => PodFacts["containers"][string],
): PodFacts["containers"] {
  return Object.fromEntries(Object.entries(containers).map(([name, facts]) => [name, change(facts, name)]));
}

function killedForMemory(containers: PodFacts["containers"]): PodFacts["containers"] {
  return mapContainers(containers, (facts) => {
    const { running, terminated } = facts.state;
    if (!running && terminated?.exitCode !== 137) return facts;
    return { ...facts, state: { terminated: { ...running, ...terminated, exitCode: 137, reason: "OOMKilled" } } };
  });
}

/** kubectl shows a container's reason before the pod's, so none of a failed pod may be `Completed`. */
function ended(
  { status, isRegular, isPooled }: JobInputs,
  recorded: PodFacts["containers"],
  failure = status?.failure,
): JobVerdict {
  if (!failure) return { containers: recorded, over: true };
  const containers = mapContainers(recorded, (facts, name) => {
    const { terminated } = facts.state;
    if (terminated?.exitCode !== 0 || !isRegular(name)) return facts;
    return { ...facts, state: { terminated: { ...terminated, reason: failure.reason } } };
  });
  const isDisruption = disruptions.has(failure.reason) || (isPooled && failure.reason === "SlurmJobFailed");
  const disruption = status?.disruption ?? (isDisruption ? failure : undefined);
  return { containers, failure, waiting: failure, disruption, over: true };
}

/** Whether the job's end may be that of a supervisor which had recorded the pod's. Earlier ones always exit with 0 then. */
function mayHaveRecord({ job, output }: JobInputs, state: string | undefined): boolean {
  if (state !== "FAILED") return state === "COMPLETED" || state === undefined;
  const exited = typeof job === "object" && job.reason === "NonZeroExitCode";
  return exited && !Object.values(jobWords).some((words) => output.includes(words));
}

function afterEnd(inputs: JobInputs, containers: PodFacts["containers"]): JobVerdict | undefined {
  const { status, settled, stopping } = inputs;
  const state = stateOf(inputs);
  if (!status?.finished && !settled && mayHaveRecord(inputs, state)) return undefined;
  if (stopping) return ended(inputs, containers);
  const endedByItself = mayHaveRecord(inputs, state) && status?.finished && status.signalled !== "terminated";
  if (endedByItself) return ended(inputs, containers);
  if (state === "OUT_OF_MEMORY") return ended(inputs, killedForMemory(containers), failureOf(inputs, state));
  return ended(inputs, containers, status?.failure ?? failureOf(inputs, state));
}

/** Undefined unless the job is in the queue, and Slurm has said why. The estimate is rounded, since it moves at each poll. */
export function whyQueued(id: string, job: JobInputs["job"]): Cause | undefined {
  const { state = "", reason = "", startTime } = typeof job === "object" ? job : {};
  if (state !== "CONFIGURING" && !(queued.test(state) && (reason !== "" || state !== "PENDING"))) return undefined;
  const start = state === "PENDING" && startTime && timestamp(Math.ceil(startTime / 60_000) * 60_000);
  const estimate = start ? ` Slurm expects it to start by ${start}.` : "";
  return { reason: "SlurmPending", message: `Slurm job ${id} is ${state}${reason && `: ${reason}`}.${estimate}` };
}

export function judgeJob(inputs: JobInputs): JobVerdict {
  const { id, job, hadStarted, status, undisturbed, stopping } = inputs;
  const recorded = status ? containerFacts(status) : undisturbed;
  const believed = !status?.signalled || stopping;
  if (status?.finished && (believed || status.failure)) return ended(inputs, recorded);
  const verdict = hasEnded(job) && afterEnd(inputs, recorded);
  if (verdict) return verdict;

  const { state = "" } = typeof job === "object" ? job : {};
  if (queued.test(state) && hadStarted) return ended(inputs, recorded, status?.failure ?? requeued(id, state));
  const failing = status !== undefined && isFailing(status);
  const halted = state === "SUSPENDED" || state === "STOPPED" || status?.signalled === "terminated" || failing;
  // An exit with 0 that came before the word of the failure would make the pod Succeeded.
  const containers = believed && !failing ? recorded : undisturbed;
  return {
    containers: halted ? mapContainers(containers, (facts) => ({ ...facts, ready: false })) : containers,
    waiting: status ? undefined : whyQueued(id, job),
    disruption: status?.disruption,
    over: false,
  };
}
