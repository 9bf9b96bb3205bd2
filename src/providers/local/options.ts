import { z } from "zod";
import { resources } from "../../provider/options.ts";
import { supervisedOptions } from "../../supervised/options.ts";
import { usualPath } from "../../supervised/runtimes/image-launch.ts";

export const localOptions = supervisedOptions.extend({
  runtime: z.enum(["apptainer", "process"]).default("apptainer"),
  capacity: resources.optional(),
  path: z.string().default(usualPath),
});

export type LocalOptions = z.output<typeof localOptions>;
