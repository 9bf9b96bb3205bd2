import { z } from "zod";
import { inUnits } from "../../../kube/api/pod-requests.ts";
import { isQuantity, parseQuantity } from "../../../kube/api/quantity.ts";
import { duration, parsedBy } from "../../../sdk/options.ts";

/** In the order in which they are relieved. */
export const signals = ["memory.available", "nodefs.available", "nodefs.inodesFree", "pid.available"] as const;
export type Signal = (typeof signals)[number];

/** The smaller of the two counts. */
export interface Threshold {
  share?: number;
  amount?: number;
}

export type Thresholds = Record<Signal, Threshold>;

/** The kubelet's shares, with a cap: a tenth of a disk that many people share is plenty of room. */
export const defaultThresholds: Thresholds = {
  "memory.available": { amount: 100 * 2 ** 20 },
  "nodefs.available": { share: 0.1, amount: 2 ** 30 },
  "nodefs.inodesFree": { share: 0.05, amount: 10_000 },
  "pid.available": { share: 0.05, amount: 100 },
};

export function levelOf({ share, amount = Infinity }: Threshold, capacity: number): number {
  return Math.min(amount, share === undefined ? Infinity : Math.floor(share * capacity));
}

const notAThreshold = "must be a quantity such as 500Mi, or a percentage such as 10%";

export function parseThreshold(value: string | number): Threshold {
  const text = `${value}`;
  const percent = /^\d+(\.\d+)?%$/.test(text) ? Number.parseFloat(text) : Infinity;
  // As for a kubelet, 100% turns the signal off.
  if (percent <= 100) return { share: percent === 100 ? 0 : percent / 100 };
  if (!isQuantity(text) || parseQuantity(text) < 0n) throw new Error(notAThreshold);
  return { amount: inUnits(parseQuantity(text), 10n ** 9n) };
}

const threshold = z
  .union([z.string(), z.number()], { error: notAThreshold })
  .transform(parsedBy(parseThreshold))
  .optional();

export const diskThresholdKeys = {
  "nodefs.available": threshold.describe(
    "Of the disk, below which the node is under [pressure](eviction.md#pressure-on-the-node). Default: 10% or `1Gi`, whichever is less",
  ),
  "nodefs.inodesFree": threshold.describe("The same for inodes. Default: 5% or 10000, whichever is less"),
};

export const hostThresholdKeys = {
  ...diskThresholdKeys,
  "memory.available": threshold.describe("The same for memory. Default: `100Mi`"),
  "pid.available": threshold.describe("The same for PIDs. Default: 5% or 100, whichever is less"),
};

export const transitionPeriodOption = duration
  .prefault("5m")
  .describe("How long the node still reports pressure after that has ended");

export interface EvictionOptions {
  evictionHard: Partial<Thresholds>;
  evictionPressureTransitionPeriod: number;
}
