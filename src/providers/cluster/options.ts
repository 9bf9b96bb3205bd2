import { z } from "zod";
import { isDnsLabel, isDnsSubdomain, isLabelKey, isLabelValue } from "../../kube/names.ts";
import { duration } from "../../provider/options.ts";

const namespace = z.string().refine(isDnsLabel, "is not a valid namespace");
const labelKey = z.string().refine(isLabelKey, "is not a valid key for a label");
const className = z.string().refine(isDnsSubdomain, "is not a valid name for a StorageClass");

export const hostAccessKinds = ["hostPath", "hostNetwork", "hostPorts", "hostPID", "hostIPC", "privileged"] as const;

const toleration = z.strictObject({
  key: labelKey.optional(),
  operator: z.enum(["Equal", "Exists"]).optional(),
  value: z.string().optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.int().optional(),
});

const offer = z.strictObject({
  manual: z.boolean().default(false),
  share: z
    .string({ error: "must be a percentage, such as 50%" })
    .regex(/^\d{1,4}(\.\d{1,2})? ?%$/, "must be a percentage, such as 50%")
    .transform(Number.parseFloat)
    .prefault("100%"),
  validFor: duration.refine((ms) => ms >= 10_000, "must be at least 10s").prefault("30m"),
  labels: z.array(labelKey).default([]),
});

export const clusterOptions = z.strictObject({
  kubeconfig: z.string({ error: "is required: the kubeconfig of the remote cluster" }).min(1),
  context: z.string().min(1).optional(),
  remoteNamespaces: z
    .union([z.enum(["suffixed", "same"]), z.record(namespace, namespace)], {
      error: 'must be "suffixed", "same", or a map from namespaces at home to remote ones',
    })
    .refine(
      (rule) => typeof rule === "string" || new Set(Object.values(rule)).size === Object.keys(rule).length,
      "names a remote namespace twice; each namespace at home needs its own",
    )
    .default("suffixed"),
  remoteNodeSelector: z
    .record(labelKey, z.coerce.string().refine(isLabelValue, "is not a valid value for a label"))
    .default({}),
  remoteTolerations: z.array(toleration).default([]),
  offer: offer.prefault({}),
  network: z.enum(["direct", "tunnel", "none"]).optional(),
  hostAccess: z.array(z.enum(hostAccessKinds)).default([]),
  services: z.boolean().default(true),
  storageClasses: z.record(className, z.union([z.literal(""), className])).optional(),
  homeServer: z
    .url({ protocol: /^https$/, error: "must be an https URL, such as https://home.example:6443" })
    .optional(),
  nodeStats: z.boolean().default(false),
  unreachableAfter: duration.refine((ms) => ms >= 1000, "must be at least 1s").prefault("15s"),
});

export type ClusterOptions = z.output<typeof clusterOptions>;
