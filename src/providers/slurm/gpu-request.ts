/** What a job's options say of GPUs, and which type a pod's request stands for. */

import type { GpuVendor } from "../../exports/pods.ts";
import type { SlurmOptions } from "./options.ts";
import type { SbatchOptions } from "./sbatch-options.ts";

export const gpuResources = { nvidia: "nvidia.com/gpu", amd: "amd.com/gpu" } as const;

type Settings = Pick<SlurmOptions, "gpuVendor">;

/** Each takes `[type:]count`. */
const countOptions = ["gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"];
/** Each takes a list of `name[:type][:count]`. */
const listOptions = ["gres", "tres-per-task"];
/** `shard` and `mps` are parts of a GPU. */
const gpuEntry = /^(?:gres[:/])?(?:gpu|shard|mps)(?:[:=]|$)/;
/** NVIDIA's name for a part of a GPU, such as `1g.10gb`. */
const migProfile = /\dg\.\d+gb/;

/** Slurm does not say who made a GPU, but its type often does. */
export function vendorOf(type: string, { gpuVendor }: Settings): GpuVendor {
  return gpuVendor ?? (/amd|radeon|instinct|^mi\d/i.test(type) ? "amd" : "nvidia");
}

function entriesOf(options: SbatchOptions, name: string): string[] {
  const value = options.get(name);
  return typeof value === "string" ? value.split(",") : [];
}

/** One type for each request for GPUs or parts of them, which is "" where it names none. */
export function gpuTypesIn(options: SbatchOptions): string[] {
  const listed = listOptions.flatMap((name) => entriesOf(options, name)).filter((entry) => gpuEntry.test(entry));
  return [
    ...countOptions.flatMap((name) => entriesOf(options, name)),
    ...listed.map((entry) => entry.replace(gpuEntry, "")),
  ].map((request) => request.replace(/(^|[:=])\d+[kmgtp]?$/i, ""));
}

/** sbatch would add up, or refuse, two ways of asking. */
export function dropGpus(options: SbatchOptions): void {
  for (const name of countOptions) options.delete(name);
  for (const name of listOptions) {
    const others = entriesOf(options, name).filter((entry) => !gpuEntry.test(entry));
    if (others.length > 0) options.set(name, others.join(","));
    else options.delete(name);
  }
}

/** Gives `count` to a `--gres` that names only a type, such as `gpu:a100`. Slurm would take it for one GPU. */
export function fillCount(options: SbatchOptions, count: number): void {
  const filled = entriesOf(options, "gres").map((entry) =>
    /^gpu(:(?!\d+$)[^:]+)?$/.test(entry) ? `${entry}:${count}` : entry,
  );
  if (filled.length > 0) options.set("gres", filled.join(","));
}

export function commonestFirst(gpus: Record<string, number>): string[] {
  return Object.keys(gpus).toSorted((a, b) => (gpus[b] ?? 0) - (gpus[a] ?? 0));
}

/**
 * Of a partition's `gpus`, the type for a pod that wants a vendor's. It is "" if any of several will do, and never
 * lets Slurm choose another vendor's GPU, or a part in place of a whole.
 */
export function typeFor(vendor: GpuVendor, gpus: Record<string, number>, settings: Settings): string {
  const types = commonestFirst(gpus);
  const own = types.filter((type) => vendorOf(type, settings) === vendor);
  const whole = own.filter((type) => !migProfile.test(type));
  const fitting = whole.length > 0 ? whole : own;
  return fitting.length > 1 && fitting.length === types.length ? "" : (fitting[0] ?? "");
}
