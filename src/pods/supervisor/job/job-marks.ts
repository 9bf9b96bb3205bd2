import { timestamp } from "../../../kube/api/time.ts";
import { jobMark, jobVariables, type JobFact, type JobSpec } from "../../protocol/job.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import type { Job } from "./job.ts";

/** Gives a function that replaces the marks in the spec's JSON. Slurm is asked only for a pod that reads its end time. */
export async function jobMarksOf(job: Job, spec: SupervisorSpec): Promise<(text: string) => string> {
  const own = spec.job as JobSpec;
  if (!job.times && JSON.stringify(spec.containers).includes(jobMark(own, "endTime"))) await job.ask();
  const { endTime, limit } = job.times ?? {};
  const facts: [JobFact, string | undefined][] = [
    ["id", process.env[jobVariables.id]],
    ["host", process.env[jobVariables.host]],
    ["hosts", process.env[jobVariables.hosts]],
    ["endTime", endTime && limit !== Infinity ? timestamp(endTime * 1000) : ""],
  ];
  return (text) =>
    facts.reduce(
      (all, [fact, value = ""]) => all.replaceAll(jobMark(own, fact), JSON.stringify(value).slice(1, -1)),
      text,
    );
}
