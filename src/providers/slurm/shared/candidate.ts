import { inUnits, type Pod, podRequest } from "../../../exports/kube.ts";
import type { Size, SupervisorSpec } from "../../../exports/pods.ts";
import { gpuResources, gpuTypesIn } from "../gpu-request.ts";
import { mebibyte, whole } from "../job-request.ts";
import type { MemberPod } from "../member-pod.ts";
import type { KnownPartition } from "../partition-nodes.ts";
import type { SbatchOptions } from "../sbatch-options.ts";

/** A pod that could start, and has no allocation yet. */
export interface Candidate {
  member: MemberPod;
  pod: Pod;
  spec: SupervisorSpec;
  partition: KnownPartition;
  /** Those that a job of its own would have, and those of them that its annotations ask for. */
  options: SbatchOptions;
  annotated: SbatchOptions;
}

export function stillWaits({ member }: Candidate): boolean {
  return !member.over && !member.isStopping && !member.hasExpired && !member.shared;
}

/** Without a request it counts as one CPU, which a job of its own would get. Its memory is then 0. */
export function requestedSize({ spec }: Pod): Size {
  const gpus = Object.values(gpuResources).reduce((sum, name) => sum + podRequest(spec, name), 0n);
  return {
    milliCpu: inUnits(podRequest(spec, "cpu"), whole / 1000n) || 1000,
    mebibytes: inUnits(podRequest(spec, "memory"), mebibyte),
    gpus: inUnits(gpus, whole),
  };
}

/** Its options give it GPUs that it does not request, and so no shared allocation could set them aside for it. */
export function getsGpusUnasked({ pod, options }: Pick<Candidate, "pod" | "options">): boolean {
  return requestedSize(pod).gpus === 0 && gpuTypesIn(options).length > 0;
}

/** The options by which a job gets its size, but for GPUs. */
export const sizeOption = /^(nodes|ntasks.*|cpus-per-.*|mem|mem-per-.*)$/;
