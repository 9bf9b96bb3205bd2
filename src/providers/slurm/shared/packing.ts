/** Which pod goes where in allocations that pods share. All of it is pure. */

import type { Size } from "../../../exports/pods.ts";

/** What a pod needs, or what an allocation has left. */
export interface Room extends Size {
  seconds: number;
}

/** The dearest first. */
const dimensions = ["gpus", "milliCpu", "mebibytes"] as const;

function sizeBy(amount: (dimension: keyof Size) => number): Size {
  return { milliCpu: amount("milliCpu"), mebibytes: amount("mebibytes"), gpus: amount("gpus") };
}

export function fitsIn(size: Size, room: Size): boolean {
  return size.milliCpu <= room.milliCpu && size.mebibytes <= room.mebibytes && size.gpus <= room.gpus;
}

export function compareSizes(a: Size, b: Size): number {
  return a.gpus - b.gpus || a.milliCpu - b.milliCpu || a.mebibytes - b.mebibytes;
}

export function without<T extends Size>(room: T, taken: readonly Size[]): T {
  return { ...room, ...sizeBy((name) => taken.reduce((left, size) => left - size[name], room[name])) };
}

/**
 * Gives each pod, in turn, the index of the fullest room that still holds it, so that the others may fall idle. Where
 * none does, it opens another like `fresh`, up to `most`. A pod that fits nowhere holds up no other.
 */
export function pack(
  pods: readonly Room[],
  rooms: readonly Room[],
  { fresh, most }: { fresh?: Room; most: number } = { most: 0 },
): (number | undefined)[] {
  const left = rooms.map((room) => ({ ...room }));
  const holds = (room: Room, pod: Room): boolean => fitsIn(pod, room) && pod.seconds <= room.seconds;
  return pods.map((pod) => {
    let best: number | undefined;
    for (const [index, room] of left.entries())
      if (holds(room, pod) && (best === undefined || compareSizes(room, left[best] as Room) < 0)) best = index;
    if (best === undefined && fresh && holds(fresh, pod) && left.length < rooms.length + most)
      best = left.push({ ...fresh }) - 1;
    const room = left[best ?? -1];
    if (room) for (const name of dimensions) room[name] -= pod[name];
    return best;
  });
}

/** The lowest `count` places that no pod has. */
export function freeGpus(count: number, taken: readonly number[]): number[] {
  const places = Array.from({ length: count + taken.length }, (_, place) => place);
  return places.filter((place) => !taken.includes(place)).slice(0, count);
}

export interface GangShape {
  /** Of each slot. Its CPUs are whole. */
  slot: Size;
  count: number;
  /** The slot of each member. */
  slots: number[];
}

const mostShapes = 16;

function inWholeCpus(size: Size): Size {
  return { ...size, milliCpu: Math.ceil(size.milliCpu / 1000) * 1000 };
}

function shapeOf(members: readonly Size[], slot: Size): GangShape {
  const order = [...members.entries()].sort(([, a], [, b]) => compareSizes(b, a));
  const timeless = (size: Size): Room => ({ ...size, seconds: 0 });
  const packed = pack(
    order.map(([, size]) => timeless(size)),
    [],
    { fresh: timeless(slot), most: members.length },
  );
  const slots: number[] = [];
  for (const [turn, [index]] of order.entries()) slots[index] = packed[turn] as number;
  return { slot, slots, count: new Set(slots).size };
}

/**
 * Slurm gives the tasks of a job one size. This finds the slots that bill least: those of the largest member, or larger
 * ones in which small members join large ones, as far as a `host` has room.
 */
export function gangShape(members: readonly Size[], host: Size): GangShape {
  const largest = sizeBy((name) => members.reduce((most, size) => Math.max(most, size[name]), 0));
  const kinds = [...new Map(members.map((size) => [JSON.stringify(sizeBy((name) => size[name])), size])).values()];
  const cpus = inWholeCpus(largest).milliCpu;
  const perCpus = Math.min(members.length, Math.floor(cpus / largest.milliCpu));
  const larger = [
    sizeBy((name) => (name === "milliCpu" ? cpus : largest[name] * perCpus)),
    ...kinds.slice(0, mostShapes).map((size) => inWholeCpus(sizeBy((name) => largest[name] + size[name]))),
  ];
  const bill = ({ slot, count }: GangShape): Size => sizeBy((name) => slot[name] * count);
  return [inWholeCpus(largest), ...larger.filter((slot) => fitsIn(slot, host))]
    .map((slot) => shapeOf(members, slot))
    .reduce((best, shape) => (compareSizes(bill(shape), bill(best)) < 0 ? shape : best));
}
