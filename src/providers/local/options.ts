import { z } from "zod";
import { hostThresholdKeys, supervisedOptions, transitionPeriodOption, usualPath } from "../../exports/pods.ts";
import { resources } from "../../exports/sdk.ts";

export const localOptions = supervisedOptions.extend({
  runtime: z
    .enum(["apptainer", "process"])
    .default("apptainer")
    .describe("`apptainer` runs containers, and `process` host processes with no isolation"),
  capacity: resources
    .optional()
    .describe("Quantities that replace or add to the host's CPUs, memory and disk, and 110 pods"),
  evictionHard: z.strictObject(hostThresholdKeys).prefault({}),
  evictionPressureTransitionPeriod: transitionPeriodOption,
  path: z.string().min(1).default(usualPath).describe("Under `process`, the `PATH` of a process whose pod sets none"),
});

export type LocalOptions = z.output<typeof localOptions>;
