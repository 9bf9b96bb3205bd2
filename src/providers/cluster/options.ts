import { z } from "zod";
import { isDnsLabel, isDnsSubdomain, isLabelKey, isLabelValue } from "../../exports/kube.ts";
import { duration } from "../../exports/sdk.ts";

const namespace = z.string().refine(isDnsLabel, "is not a valid namespace");
const labelKey = z.string().refine(isLabelKey, "is not a valid key for a label");
const labelValue = z
  .union([z.string(), z.number(), z.boolean()], { error: "must be a label's value" })
  .transform(String)
  .refine(isLabelValue, "is not a valid value for a label");
const className = z.string().refine(isDnsSubdomain, "is not a valid name for a StorageClass");

/** `""` is no class: at home that of an object that names none, and in the remote its default. */
function classMap(isValid: (name: string) => boolean): z.ZodDefault<z.ZodRecord<z.ZodString, z.ZodString>> {
  const name = z.string().refine((text) => text === "" || isValid(text), "is not a valid name for a class");
  return z.record(name, name).default({});
}

export const hostAccessKinds = ["hostPath", "hostNetwork", "hostPorts", "hostPID", "hostIPC", "privileged"] as const;

const toleration = z.strictObject({
  key: labelKey.optional(),
  operator: z.enum(["Equal", "Exists"]).optional(),
  value: z.string().optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.int().optional(),
});

const offer = z.strictObject({
  manual: z.boolean().default(false).describe("farlet writes no offer"),
  share: z
    .string({ error: "must be a percentage, such as 50%" })
    .regex(/^\d{1,4}(\.\d{1,2})? ?%$/, "must be a percentage, such as 50%")
    .transform(Number.parseFloat)
    .prefault("100%")
    .describe("Of the remote's free capacity"),
  validFor: duration
    .refine((ms) => ms >= 10_000, "must be at least 10s")
    .prefault("30m")
    .describe("The life of an offer, which is renewed after a third of it"),
  labels: z
    .array(labelKey)
    .default([])
    .describe("Keys of labels that the node gets if all remote nodes agree on them. `os` and `arch` always count"),
});

const keys = z.strictObject({
  kubeconfig: z.string().min(1).optional().describe("Of the remote cluster. Required, unless `peered` is set"),
  peered: z.boolean().default(false).describe("`farlet peer` has made the account, and farlet renews its credential"),
  context: z.string().min(1).optional().describe("Of that kubeconfig. Default: its current one"),
  remoteNamespaces: z
    .union([z.enum(["suffixed", "same"]), z.record(namespace, namespace)], {
      error: 'must be "suffixed", "same", or a map from namespaces at home to remote ones',
    })
    .refine(
      (rule) => typeof rule === "string" || new Set(Object.values(rule)).size === Object.keys(rule).length,
      "names a remote namespace twice; each namespace at home needs its own",
    )
    .default("suffixed")
    .describe("`suffixed`, `same`, or a map from namespaces at home to remote ones that exist"),
  suffixedNamespaces: z
    .array(namespace)
    .default([])
    .describe("With `same`: those that are suffixed nevertheless, since the remote has their names"),
  remoteNodeSelector: z
    .record(labelKey, labelValue)
    .optional()
    .describe("Confines our pods, and the offer, to the remote nodes with these labels. Default: all nodes"),
  remoteTolerations: z.array(toleration).default([]).describe("The tolerations that our pods have there"),
  offer: offer.prefault({}),
  network: z
    .enum(["direct", "gateway", "tunnel", "none"])
    .optional()
    .describe("How pods' addresses are shown at home. Default: withheld, until a TunnelEndpoint appears"),
  hostAccess: z.array(z.enum(hostAccessKinds)).default([]).describe("What pods may use of the remote's hosts"),
  services: z.boolean().default(true).describe("Whether Services are copied"),
  serviceNamespaces: z
    .array(namespace)
    .default([])
    .describe("Namespaces whose Services are copied even while they have no pod on the node"),
  ingressClasses: classMap(isDnsSubdomain).describe(
    'Classes at home whose Ingresses are copied, each with its remote class. `""` is no class',
  ),
  loadBalancerClasses: classMap(isLabelKey).describe(
    'Classes at home whose Services get a remote load balancer, each with its remote class. `""` is no class',
  ),
  storageClasses: z
    .record(className, z.union([z.literal(""), className]))
    .optional()
    .describe(
      'StorageClasses at home, each with its remote class. `""` is the remote\'s default, and `{}` is none. Default: `{ <node>: "" }`',
    ),
  homeServer: z
    .url({ protocol: /^https$/, error: "must be an https URL, such as https://home.example:6443" })
    .optional()
    .describe("The home API server, as remote pods reach it. Default: the URL that farlet uses"),
  nodeStats: z
    .boolean()
    .default(false)
    .describe(
      "Reads stats from the remote's kubelets, which needs `nodes/proxy`: a right that also allows exec in any pod",
    ),
  unreachableAfter: duration
    .refine((ms) => ms >= 1000, "must be at least 1s")
    .prefault("15s")
    .describe("The silence after which the remote counts as down"),
});

export const clusterOptions = keys
  .refine(({ kubeconfig, peered }) => peered || kubeconfig !== undefined, {
    path: ["kubeconfig"],
    error: 'is required: the kubeconfig of the remote cluster. Or let "farlet peer" write this entry',
    when: () => true,
  })
  .refine(({ kubeconfig, context, peered }) => !peered || (kubeconfig ?? context) === undefined, {
    path: ["peered"],
    error: "has a credential of its own; remove kubeconfig and context",
  })
  .refine(({ network, peered }) => peered || network !== "gateway", {
    path: ["network"],
    error: 'gateway needs the gateways that "farlet peer" installs',
  })
  .refine(
    ({ remoteNamespaces, suffixedNamespaces }) => remoteNamespaces === "same" || suffixedNamespaces.length === 0,
    {
      path: ["suffixedNamespaces"],
      error: "is only for remoteNamespaces: same",
    },
  )
  .refine(
    ({ services, serviceNamespaces, ingressClasses, loadBalancerClasses }) =>
      services ||
      [serviceNamespaces, ingressClasses, loadBalancerClasses].every((one) => Object.keys(one).length === 0),
    { path: ["services"], error: "must be true for serviceNamespaces, ingressClasses and loadBalancerClasses" },
  )
  .refine(
    ({ remoteNamespaces: rule, serviceNamespaces }) =>
      typeof rule === "string" || serviceNamespaces.every((name) => Object.hasOwn(rule, name)),
    { path: ["serviceNamespaces"], error: "names a namespace that remoteNamespaces leaves out" },
  )
  .meta({ if: { required: ["peered"] }, else: { required: ["kubeconfig"] } });

export type ClusterOptions = z.output<typeof clusterOptions>;

/** From each class at home to its remote one. */
export function classesOf({ storageClasses }: ClusterOptions, node: string): Map<string, string> {
  return new Map(Object.entries(storageClasses ?? { [node]: "" }));
}

/** The class for a claim that names none: one that stands for the remote's default, or else the first. */
export function defaultClassOf(options: ClusterOptions, node: string): string | undefined {
  const classes = [...classesOf(options, node)];
  return (classes.find(([, remote]) => remote === "") ?? classes[0])?.[0];
}

export function hasClasses({ storageClasses }: ClusterOptions): boolean {
  return storageClasses === undefined || Object.keys(storageClasses).length > 0;
}

/** Undefined if farlet makes the remote namespaces itself. */
export function premadeNamespaces({ remoteNamespaces }: ClusterOptions): string[] | undefined {
  return typeof remoteNamespaces === "string" ? undefined : Object.values(remoteNamespaces);
}
