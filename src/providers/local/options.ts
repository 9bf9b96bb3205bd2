import { z } from "zod";
import { parseQuantity } from "../../kube/quantity.ts";
import { duration, parsedBy, resources } from "../../provider/options.ts";
import { usualPath } from "../../supervised/runtimes/image-launch.ts";
import { hostPathsOption } from "../../supervised/volumes.ts";

const bytes = z
  .string({ error: "must be a size with a unit, such as 20Gi" })
  .transform(parsedBy((text) => Number(parseQuantity(text) / 10n ** 9n)))
  .refine((size) => size > 0, "must be more than nothing");

export const localOptions = z.strictObject({
  runtime: z.enum(["apptainer", "process"]).default("apptainer"),
  capacity: resources.optional(),
  maxRestartDelay: duration.prefault("5m"),
  logs: z.strictObject({ maxSize: bytes.prefault("10Mi"), maxFiles: z.int().min(2).default(5) }).prefault({}),
  path: z.string().default(usualPath),
  apptainer: z.string().min(1).default("apptainer"),
  images: z
    .strictObject({ maxSize: bytes.prefault("20Gi"), insecureRegistries: z.array(z.string()).default([]) })
    .prefault({}),
  hostPaths: hostPathsOption,
  apiServer: z
    .union([z.literal("service"), z.url({ protocol: /^https$/ })], { error: "must be an https URL, or service" })
    .optional(),
});

export type LocalOptions = z.output<typeof localOptions>;
