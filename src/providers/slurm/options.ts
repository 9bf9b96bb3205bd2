import { homedir } from "node:os";
import { z } from "zod";
import { duration, parsedBy, quantity, resources } from "../../provider/options.ts";
import { supervisedOptions } from "../../supervised/options.ts";
import { checkName, parseFlags, usuallyAllowed } from "./sbatch-options.ts";

const path = z
  .string()
  .regex(/^\P{Cc}+$/u, "must be a path")
  .refine((text) => !/\$[{\w]/.test(text), "holds a variable, which is not expanded; write the path out")
  .overwrite((text) => text.replace(/^~(?=\/|$)/, () => homedir()));

function optionName(text: string): string {
  const name = text.replace(/^--/, "");
  checkName(name);
  return name;
}

export const slurmOptions = supervisedOptions.extend({
  workDir: path,
  binDir: path.optional(),
  nodejs: path.optional(),
  scratchDir: path.startsWith("/", "must be an absolute path").optional(),
  networkInterface: z.string().min(1).optional(),
  prologue: z.string().default(""),
  partitions: z.array(z.string().min(1)).min(1, "is empty; leave the key out for every partition").optional(),
  overcommit: z.number().min(1, "must be at least 1").max(10_000).default(1),
  capacity: resources.optional(),
  gpuVendor: z.enum(["nvidia", "amd"]).optional(),
  overhead: z.strictObject({ cpu: quantity.prefault("0"), memory: quantity.prefault("128Mi") }).prefault({}),
  flags: z
    .union([z.string(), z.array(z.string())], { error: "must be options of sbatch, such as --account=lab" })
    .transform(parsedBy((flags) => parseFlags([flags].flat().join(" ").replaceAll(/\r?\n/g, " "))))
    .prefault(""),
  allowedOptions: z.array(z.string().transform(parsedBy(optionName))).prefault(usuallyAllowed),
  pollInterval: duration.refine((ms) => ms >= 100, "must be at least 100ms").prefault("5s"),
  fileDelay: duration.prefault("30s"),
});

export type SlurmOptions = z.output<typeof slurmOptions>;
