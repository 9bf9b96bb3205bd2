import type { Socket } from "node:net";
import type { Size } from "../../protocol/allocation.ts";
import type { JobSpec } from "../../protocol/job.ts";
import type { PodFolder, SupervisorSpec } from "../../protocol/pod-folder.ts";
import { assemble, close } from "../assemble.ts";
import { chooseApiWay } from "../host-network/api-way.ts";
import { withRanks } from "../mpi/runtime.ts";
import { PodState } from "../pod-state.ts";
import type { PodRunner } from "../pod/pod-runner.ts";
import type { SandboxParts } from "../runtimes/apptainer/sandbox.ts";
import { recordUsage } from "../stats/usage-record.ts";
import { jobExitCode } from "./exit-code.ts";
import { jobMarksOf } from "./job-marks.ts";
import type { Job } from "./job.ts";
import { joinAsJob, scratchFolder } from "./join.ts";

/** Where the channel cannot connect, or a file shows later than the word of it, a job still follows its folder. */
const reloadMs = 2000;

export interface PlaceInJob extends Pick<SandboxParts, "router" | "trees" | "gpus"> {
  /** Its part of a job that it shares. */
  size?: Size;
  /** Of the ports that were claimed for it. */
  releasePorts(this: void): void;
  /** The pod is this job's, and is about to run. */
  began(pod: PodState, runner: PodRunner): void;
}

/** Runs a pod to its end, and gives the exit code for a job of its own. Gives undefined if another job has the pod. */
export async function runInJob(
  job: Job,
  folder: PodFolder,
  spec: SupervisorSpec,
  place: PlaceInJob,
): Promise<number | undefined> {
  const own = spec.job as JobSpec;
  const [api, withJobFacts] = await Promise.all([chooseApiWay(spec), jobMarksOf(job, spec)]);
  const joined = await joinAsJob(own, job.site);
  if (!joined) {
    api.relay?.close();
    return undefined;
  }
  const inJob = (text: string): string => withJobFacts(text).replaceAll(own.podIPMark, joined.address);
  const pod = new PodState(folder, (text) => inJob(api.complete(text)));
  const scratch = scratchFolder(own, folder, spec.workload.uid);
  const { router, trees, gpus } = place;
  const { runner, channels } = assemble(
    { pod, rootsFolder: scratch.path, shields: job.shields, router, trees, gpus },
    api,
    (runtime) => withRanks(runtime, { job, pod, inJob, hasRelay: api.relay !== undefined }),
  );
  joined.listener.on("secureConnection", (socket: Socket) => channels.accept(socket));
  const reloading = setInterval(() => pod.reload(), reloadMs);
  job.add(pod);
  place.began(pod, runner);
  const closeUsage = recordUsage(pod, runner, place.size);
  await runner.run(() => {
    closeUsage();
    place.releasePorts();
    return scratch.remove();
  });
  await close(pod, joined.listener, channels);
  clearInterval(reloading);
  api.relay?.close();
  job.pods.delete(pod);
  pod.leave();
  return jobExitCode(pod.spec, pod.status);
}
