import { z } from "zod";
import {
  checkSshKeys,
  hostThresholdKeys,
  sshKeys,
  supervisedOptions,
  transitionPeriodOption,
  usualPath,
} from "../../exports/pods.ts";
import { resources } from "../../exports/sdk.ts";

const keys = supervisedOptions.extend({
  ...sshKeys,
  workDir: z
    .string()
    .min(1)
    .optional()
    .describe("With `ssh`, the folder there for farlet's programs and its pods. Default: `~/.local/state/farlet`"),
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

export const localOptions = keys.superRefine((options, context) => {
  checkSshKeys(options, context, { paths: ["workDir"], programs: ["apptainer"], mayBeInHome: true });
  if (options.workDir !== undefined && options.ssh === undefined)
    context.addIssue({
      code: "custom",
      path: ["workDir"],
      message: "needs the key ssh; on this host, pods lie in stateDir",
    });
});

export type LocalOptions = z.output<typeof localOptions>;
