import { rename, writeFile } from "node:fs/promises";
import { ignoringErrors } from "../../../data/errors.ts";
import type { Size } from "../../protocol/allocation.ts";
import { firstSignOfLifeMs, type JobUsage, type SignOfLife, signOfLifeIn } from "../../protocol/job-usage.ts";
import type { PodState } from "../pod-state.ts";
import type { PodRunner } from "../pod/pod-runner.ts";
import { jobSize, jobStart } from "./job-size.ts";

/** The wait between two samples is a quarter of the pod's age, within these. */
const sampleMs = { least: 500, most: 10_000 };
const signOfLifeEveryMs = 60_000;
/** A peak that has grown by this factor is written down at once, since Slurm may be about to kill the job for it. */
const notableGrowth = 1.25;

/** Memory that the containers hold together now, or that one of their processes once held, whichever is more. */
async function peakNow(pod: PodState, runner: PodRunner): Promise<number> {
  const together = Object.values(await runner.usage()).reduce((sum, one) => sum + one.workingSetBytes, 0);
  let alone = 0;
  for (const { name } of pod.spec.containers) {
    const meter = ignoringErrors(() => runner.runningContainer(name).usage);
    if (meter) alone = Math.max(alone, await meter.highWaterBytes());
  }
  return Math.max(together, alone);
}

/**
 * Keeps `usage` in the pod's status, and gives a function that closes the record. `size` is that of its ticket, if it
 * shares its job. A very short pod costs one timer: nothing here saves the status, or waits for a disk.
 */
export function recordUsage(pod: PodState, runner: PodRunner, size: Size | undefined): () => void {
  const began = performance.now();
  const { milliCpu, gpus } = size ?? jobSize(process.env);
  const usage: JobUsage = { milliCpu, gpus, startedAt: size ? Date.now() : jobStart(process.env) };
  pod.status.usage = usage;
  let noted = { at: -Infinity, bytes: 0, isWritten: true };
  let timer = setTimeout(() => void sample(), sampleMs.least).unref();

  async function leaveSignOfLife(): Promise<void> {
    const { peakMemoryBytes } = usage;
    const path = signOfLifeIn(pod.folder);
    const text = JSON.stringify({ version: 1, at: Date.now(), peakMemoryBytes } satisfies SignOfLife);
    noted = { at: performance.now(), bytes: peakMemoryBytes ?? 0, isWritten: false };
    await writeFile(`${path}.tmp`, text, { mode: 0o600 })
      .then(() => rename(`${path}.tmp`, path))
      .catch(() => {});
    noted.isWritten = true;
  }

  async function sample(): Promise<void> {
    const bytes = await peakNow(pod, runner);
    if (usage.finishedAt) return;
    if (bytes > (usage.peakMemoryBytes ?? 0)) usage.peakMemoryBytes = bytes;
    const now = performance.now();
    const isDue = now - noted.at >= signOfLifeEveryMs || bytes > noted.bytes * notableGrowth;
    if (isDue && noted.isWritten && now - began >= firstSignOfLifeMs) void leaveSignOfLife();
    const waitMs = Math.min(Math.max((now - began) / 4, sampleMs.least), sampleMs.most);
    timer = setTimeout(() => void sample(), waitMs).unref();
  }

  return () => {
    clearTimeout(timer);
    usage.finishedAt = Date.now();
  };
}
