/** Which pods go into a pool, and what its allocations ask of Slurm. */

import { inUnits, parseQuantity, type Pod, podRequest } from "../../../exports/kube.ts";
import { parseSlurmTime, portsOnHost, type Size } from "../../../exports/pods.ts";
import { shortHash } from "../../../exports/sdk.ts";
import { dropGpus, gpuResources } from "../gpu-request.ts";
import { jobOptions, mebibyte, type RequestSettings } from "../job-request.ts";
import type { PoolOptions } from "../options.ts";
import { type SbatchOptions, toArguments } from "../sbatch-options.ts";
import { withTimes } from "../time-limit.ts";
import { type Candidate, getsGpusUnasked, requestedSize, sizeOption } from "./candidate.ts";
import { fitsIn, type Room } from "./packing.ts";

/** Allocations that are asked for in the same words, and so serve the same pods. */
export interface PoolKind {
  id: string;
  sbatch: string[];
  /** What one has for its pods when it starts. */
  room: Room;
  /** Its time limit. */
  seconds: number;
}

export interface PoolRequest {
  kind: PoolKind;
  need: Room;
  /** The pod is stopped as if its job had this time limit. */
  limitSeconds?: number;
}

/** For a container's runtime and image. The agent's own share is the key `overhead`. */
const mebibytesForEachPod = 16;
/** Between Slurm's start of an allocation and its first pod's. */
const startingSeconds = 20;
const usualGraceSeconds = 30;

/** It has GPUs only for pods that ask for them, so that no other is billed for any. */
function kindOf(
  candidate: Candidate,
  resource: string | undefined,
  pool: PoolOptions,
  settings: RequestSettings,
): PoolKind {
  const { partition } = candidate;
  const requests = { cpu: `${pool.cpus}`, memory: pool.memory, ...(resource && { [resource]: `${pool.gpus}` }) };
  const whole = { metadata: {}, spec: { containers: [{ resources: { requests } }] } } as unknown as Pod;
  const flags: SbatchOptions = new Map([...settings.flags].filter(([name]) => !sizeOption.test(name)));
  const options = jobOptions(whole, partition.name, { ...settings, flags, overhead: { cpu: "0", memory: "0" } }, [
    partition,
  ]);
  if (!resource) dropGpus(options);
  const minutes = Math.ceil(pool.time / 60_000);
  options.set("nodes", "1").set("ntasks", "1").set("time", `${minutes}`).delete("time-min");
  const sbatch = toArguments(withTimes(options, { terminationGracePeriodSeconds: usualGraceSeconds }));
  const size: Size = {
    milliCpu: pool.cpus * 1000,
    mebibytes: inUnits(parseQuantity(pool.memory) - parseQuantity(settings.overhead.memory), mebibyte),
    gpus: resource ? pool.gpus : 0,
  };
  const seconds = minutes * 60;
  return {
    id: shortHash(sbatch.join(" "), 16),
    sbatch,
    seconds,
    room: { ...size, seconds: seconds - startingSeconds },
  };
}

/** Undefined for a pod that needs a job of its own. */
export function poolRequest(
  candidate: Candidate,
  pool: PoolOptions,
  settings: RequestSettings,
): PoolRequest | undefined {
  const { pod, spec, annotated } = candidate;
  const size = requestedSize(pod);
  const resources = Object.values(gpuResources).filter((name) => podRequest(pod.spec, name) > 0n);
  const hasOptions = spec.mpi !== undefined || [...annotated.keys()].some((name) => name !== "time");
  const hasPorts = portsOnHost(spec).length + (spec.network?.hostPorts.length ?? 0) > 0;
  if (hasOptions || hasPorts || getsGpusUnasked(candidate) || resources.length > 1) return undefined;

  const kind = kindOf(candidate, resources[0], pool, settings);
  const { activeDeadlineSeconds = Infinity, terminationGracePeriodSeconds } = spec;
  // To Slurm, 0 is no limit. What is no time at all is Slurm's to refuse.
  const limitSeconds = annotated.has("time") ? parseSlurmTime(`${annotated.get("time")}`) || Infinity : undefined;
  const declared = Math.min(limitSeconds ?? Infinity, activeDeadlineSeconds + terminationGracePeriodSeconds);
  // A pod is stopped a grace period before its own limit and before the allocation's, or halfway to either.
  const stopping = (limit: number): number => Math.min(terminationGracePeriodSeconds, limit / 2);
  const isUndeclared = declared === Infinity && limitSeconds === undefined;
  const working = isUndeclared
    ? (kind.seconds - stopping(kind.seconds)) / 2
    : Math.min(limitSeconds ? limitSeconds - stopping(limitSeconds) : Infinity, activeDeadlineSeconds);
  const share = Math.floor((kind.room.mebibytes * size.milliCpu) / kind.room.milliCpu);
  const need: Room = {
    ...size,
    mebibytes: size.mebibytes > 0 ? size.mebibytes + mebibytesForEachPod : share,
    seconds: working + stopping(kind.seconds),
  };
  if (!fitsIn(need, kind.room) || need.seconds > kind.room.seconds) return undefined;
  return { kind, need, limitSeconds: limitSeconds === declared ? declared : undefined };
}
