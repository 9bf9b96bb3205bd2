import { z } from "zod";
import { duration } from "../../provider/options.ts";

const period = duration.refine((ms) => ms >= 100, "must be at least 100ms");
const rate = z.number().min(0);

const timers = z.strictObject({
  nodeSelector: z.record(z.string(), z.string()),
  gracePeriod: period.optional(),
  startupGracePeriod: period.optional(),
});

export const lifecycleOptions = z
  .strictObject({
    mode: z.enum(["beside", "replace"]).default("beside"),
    monitorPeriod: period.prefault("5s"),
    gracePeriod: period.prefault("50s"),
    startupGracePeriod: period.prefault("60s"),
    timers: z.array(timers).default([]),
    evictionRate: rate.default(0.1),
    secondaryEvictionRate: rate.default(0.01),
    unhealthyZoneThreshold: z.number().gt(0).max(1).default(0.55),
    largeClusterSize: z.int().min(0).default(50),
    deletionRate: rate.default(10),
    terminationRate: rate.default(10),
    forceDeleteAfter: z.preprocess((value) => (value === "never" ? undefined : value), duration.optional()).optional(),
    orphanQuarantine: duration.prefault("40s"),
    dryRun: z.boolean().default(false),
  })
  .refine(
    (options) =>
      [options, ...options.timers].every(({ gracePeriod = Infinity }) => gracePeriod >= options.monitorPeriod),
    "needs every gracePeriod to be at least the monitorPeriod",
  );

export type LifecycleOptions = z.output<typeof lifecycleOptions>;
