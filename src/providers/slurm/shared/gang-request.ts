/** What a gang asks of Slurm: one task for each slot, in one component for each set of options that its members have. */

import { inUnits, parseQuantity } from "../../../exports/kube.ts";
import { portsOnHost, type Size } from "../../../exports/pods.ts";
import { grouped, PodRefusedError, shortHash } from "../../../exports/sdk.ts";
import { dropGpus, gpuTypesIn } from "../gpu-request.ts";
import { mebibyte, type RequestSettings } from "../job-request.ts";
import type { Partition } from "../partitions.ts";
import { type SbatchOptions, setOption, toArguments } from "../sbatch-options.ts";
import { warningFor } from "../time-limit.ts";
import { type Candidate, getsGpusUnasked, requestedSize, sizeOption } from "./candidate.ts";
import { compareSizes, fitsIn, freeGpus, gangShape, type GangShape } from "./packing.ts";
import type { GangPlace } from "./shared-allocation.ts";

export interface GangRequest {
  /** By component: sbatch's options, and srun's. */
  sbatch: string[][];
  steps: string[][];
  /** In the order of the members. */
  places: GangPlace[];
}

type Settings = Pick<RequestSettings, "overhead">;
type Member = Pick<Candidate, "pod" | "spec" | "partition" | "options" | "annotated">;

/** For a member that requests no memory, among others that do. */
const unstatedMebibytes = 512;

/** Throws for an option that would set the size of the whole job. */
export function checkMember({ pod, options, annotated }: Member): void {
  const isOfGpus = (name: string): boolean => name.startsWith("gpus");
  const name =
    [...annotated.keys()].find((one) => sizeOption.test(one) || isOfGpus(one)) ??
    (getsGpusUnasked({ pod, options }) && ([...options.keys()].find(isOfGpus) ?? "gres"));
  if (!name) return;
  const message = `The option --${name} is refused: the members of a gang get their sizes from their requests.`;
  throw new PodRefusedError(message, "InvalidSlurmOption");
}

/** A member's options but for its size. */
function commonOptions({ pod, options }: Member): SbatchOptions {
  const common: SbatchOptions = new Map([...options].filter(([name]) => !sizeOption.test(name)));
  if (requestedSize(pod).gpus > 0) dropGpus(common);
  return common;
}

function commonText(member: Member): string {
  return toArguments(commonOptions(member)).sort().join("\n");
}

function gpuTypeOf({ pod, options }: Member): string | undefined {
  return requestedSize(pod).gpus > 0 ? (gpuTypesIn(options)[0] ?? "") : undefined;
}

function kindOf(member: Member): string {
  return shortHash(JSON.stringify([commonText(member), gpuTypeOf(member)]), 16);
}

function sizeOf({ pod }: Member, { overhead }: Settings): Size {
  const size = requestedSize(pod);
  const mebibytes = (size.mebibytes || unstatedMebibytes) + inUnits(parseQuantity(overhead.memory), mebibyte);
  return { ...size, mebibytes };
}

/** Some host has at least the mean. */
function meanHost({ usableHosts, cpus, mebibytes, lacksMemory, gpus }: Partition): Size {
  const all = Object.values(gpus).reduce((sum, count) => sum + count, 0);
  const mean = (sum: number): number => sum / Math.max(1, usableHosts);
  return { milliCpu: mean(cpus * 1000), mebibytes: lacksMemory ? Infinity : mean(mebibytes), gpus: mean(all) };
}

/** Members without GPUs join the first type that others with their options have. */
function componentsOf<T extends Member>(members: readonly T[]): T[][] {
  const alike = grouped(members, (member) => [commonText(member)]);
  return [...alike.values()].flatMap((group) => {
    const first = group.map(gpuTypeOf).find((type) => type !== undefined) ?? "";
    return [...grouped(group, (member) => [gpuTypeOf(member) ?? first]).values()];
  });
}

function sizeOptions(members: readonly Member[], { slot, count }: GangShape, apart: boolean): SbatchOptions {
  const cpus = slot.milliCpu / 1000;
  const options: SbatchOptions = new Map([
    ["ntasks", `${count}`],
    ["cpus-per-task", `${cpus}`],
  ]);
  if (apart) options.set("nodes", `${count}`).set("ntasks-per-node", "1");
  if (members.some((member) => member.options.has("mem") && requestedSize(member.pod).mebibytes > 0))
    options.set("mem-per-cpu", `${Math.ceil(slot.mebibytes / cpus)}M`);
  const type = members.map(gpuTypeOf).find(Boolean);
  if (slot.gpus > 0) options.set("gpus-per-task", type ? `${type}:${slot.gpus}` : `${slot.gpus}`);
  return options;
}

export function gangRequest(members: readonly Member[], settings: Settings, excluded: string[] = []): GangRequest {
  const grace = members.reduce((most, { spec }) => Math.max(most, spec.terminationGracePeriodSeconds), 0);
  const request: GangRequest = { sbatch: [], steps: [], places: [] };
  const places = new Map<Member, GangPlace>();
  let firstSlot = 0;
  for (const component of componentsOf(members)) {
    const [first] = component as [Member];
    const sizes = component.map((member) => sizeOf(member, settings));
    const ports = component.flatMap(({ spec }) => portsOnHost(spec));
    // Members that declare one port on their host's network each need a host.
    const apart = new Set(ports).size < ports.length;
    const shape = gangShape(sizes, apart ? { milliCpu: 0, mebibytes: 0, gpus: 0 } : meanHost(first.partition));
    if (apart) Object.assign(shape, { count: sizes.length, slots: [...sizes.keys()] });

    const sized = sizeOptions(component, shape, apart);
    const options = commonOptions(first);
    // The operator's memory stays where no member requests any.
    for (const [name, value] of first.options) if (name.startsWith("mem")) options.set(name, value);
    for (const [name, value] of sized) setOption(options, name, value);
    if (excluded.length > 0) options.set("exclude", [options.get("exclude") ?? [], excluded].flat().join(","));
    request.sbatch.push(toArguments(options.set("signal", warningFor(grace))));
    request.steps.push(toArguments(sized));

    const taken: number[][] = [];
    for (const [index, member] of component.entries()) {
      const [slot, size] = [shape.slots[index] as number, sizes[index] as Size];
      const gpus = size.gpus > 0 ? freeGpus(size.gpus, (taken[slot] ??= [])) : undefined;
      taken[slot]?.push(...(gpus ?? []));
      places.set(member, { slot: firstSlot + slot, size, gpus, kind: kindOf(member) });
    }
    firstSlot += shape.count;
  }
  return { ...request, places: members.map((member) => places.get(member) as GangPlace) };
}

/** The indexes of the places that a later pod may have: those that were made for its like, or else the smallest that hold it. */
export function placesFor(member: Member, places: readonly GangPlace[], settings: Settings): number[] {
  const [size, kind] = [sizeOf(member, settings), kindOf(member)];
  const fitting = [...places.entries()].filter(([, place]) => place.kind === kind && fitsIn(size, place.size));
  const [smallest] = fitting.map(([, place]) => place.size).sort(compareSizes);
  return fitting.flatMap(([index, place]) => (smallest && compareSizes(place.size, smallest) === 0 ? index : []));
}
