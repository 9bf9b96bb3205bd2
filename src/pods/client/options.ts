/** The keys that every provider with supervisors takes, and what they become. */

import { dirname, join } from "node:path";
import { z } from "zod";
import { resolvePath } from "../../host/resolve-path.ts";
import { isQuantity, parseQuantity } from "../../kube/api/quantity.ts";
import { endpointOf } from "../../kube/client/connection/proxy.ts";
import { duration } from "../../sdk/options.ts";
import type { ProviderContext } from "../../sdk/provider.ts";
import { networkKeys } from "./network/options.ts";
import type { PodNetwork } from "./network/pod-network.ts";
import type { ApptainerOptions } from "./runtimes/apptainer.ts";
import type { SupervisorSettings } from "./supervisor-spec.ts";
import { absolutePath, hostPathsOption } from "./volumes.ts";

const notAServer = "must be an https URL, or service";
const notASize = "must be a size of at least 1Ki, such as 500Mi or 20Gi";

/** In bytes. */
export const size = z
  .string({ error: notASize })
  .transform((text) => (isQuantity(text) ? Number(parseQuantity(text) / 10n ** 9n) : 0))
  .refine((bytes) => bytes >= 1024, notASize);

const registry = z.string().regex(/^[^\s/]+$/, "must be a host or host:port, such as registry.example:5000");

export const supervisedOptions = z.strictObject({
  ...networkKeys,
  maxRestartDelay: duration.prefault("5m").describe("The longest wait in `CrashLoopBackOff`"),
  logs: z
    .strictObject({
      maxSize: size.prefault("10Mi").describe("Of each log file"),
      maxFiles: z
        .int()
        .min(2)
        .default(5)
        .describe("How many are kept of a container's current run, and of its previous one"),
    })
    .prefault({}),
  apptainer: z.string().min(1).default("apptainer").describe("The program: a path, or a name to look for on `PATH`"),
  images: z
    .strictObject({
      maxSize: size.prefault("20Gi").describe("Of the image cache, beyond which unused images are removed"),
      insecureRegistries: z
        .array(registry)
        .default([])
        .describe("Those that may speak plain HTTP, as `host` or `host:port`"),
    })
    .prefault({}),
  imagePaths: z
    .array(absolutePath)
    .default([])
    .describe("The folders below which `image` may be the path of a SIF file or a sandbox"),
  subordinateIds: z
    .enum(["auto", "always", "never"])
    .default("auto")
    .describe(
      "Whether pods get several users from the account's subordinate ids. `auto` spares those that use its files",
    ),
  hostPaths: hostPathsOption.describe("What pods may mount of the host"),
  devices: z
    .array(z.string().regex(/^\/dev(?:\/\w[\w.:+-]*)+\*?$/, "must be a path below /dev, which may end in *"))
    .default([])
    .describe("Devices, or folders of them, that every container gets if its host has them: `/dev/fuse`, `/dev/cxi*`"),
  seccompProfiles: z.string().min(1).default("seccomp").describe("The folder that holds `Localhost` seccomp profiles"),
  apiServer: z
    .union([z.literal("service"), z.url({ protocol: /^https$/, error: notAServer })], { error: notAServer })
    .optional()
    .describe("The URL to which pods' calls of the API server go, or `service`. Default: the one that farlet uses"),
});

type Options = z.output<typeof supervisedOptions>;

export function supervisorSettings({ maxRestartDelay, logs }: Options, podIP: string): SupervisorSettings {
  return {
    podIP,
    restartBackoff: { initialMs: Math.min(10_000, maxRestartDelay), maxMs: maxRestartDelay },
    logs: { maxFileBytes: logs.maxSize, maxFiles: logs.maxFiles },
  };
}

/** A program's name is left for PATH, and its path is relative to the configuration. */
export function programAt(baseDir: string, program: string): string {
  return program.includes("/") ? resolvePath(baseDir, program) : program;
}

/** Call it during `start`: it also opens the entry's nodes to the volumes of farlet's StorageClass. */
export function apptainerOptions(
  context: ProviderContext<Options>,
  imageFolder: string,
  network: PodNetwork,
): ApptainerOptions {
  const { apptainer, images, hostPaths, devices, seccompProfiles, apiServer = context.apiServer } = context.options;
  const url = apiServer === "service" ? undefined : new URL(apiServer);
  const storage = context.useStorage();
  return {
    apptainer: programAt(context.baseDir, apptainer),
    images: { folder: imageFolder, maxBytes: images.maxSize, insecureRegistries: images.insecureRegistries },
    hostPaths: storage ? [...hostPaths, { path: storage, readOnly: false, forClaims: true }] : hostPaths,
    devices,
    network,
    imagePaths: context.options.imagePaths,
    subordinateIds: context.options.subordinateIds,
    seccompProfiles: resolvePath(context.baseDir, seccompProfiles),
    namesFile: join(dirname(imageFolder), "names.json"),
    apiServer: url && endpointOf(url),
  };
}
