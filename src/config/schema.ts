import { isIP } from "node:net";
import { z } from "zod";
import { parseDuration } from "../data/duration.ts";
import { isDnsLabel, isDnsSubdomain } from "../kube/api/names.ts";
import type { Taint } from "../kube/api/types.ts";
import { duration, listenAddress, parsedBy } from "../sdk/options.ts";
import { quote } from "./key-path.ts";
import { labels, taints } from "./node-marks.ts";
import { parsePorts } from "./ports.ts";

/** The shape of the configuration file. docs/reference/configuration.md describes each key. */
export interface ConfigInput {
  stateDir?: string;
  kubeconfig?: string;
  context?: string;
  kubelet?: z.input<typeof kubelet>;
  providers?: readonly ProviderInput[];
  admission?: boolean | z.input<typeof admission>;
  storage?: z.input<typeof storage>;
  monitoring?: z.input<typeof monitoring>;
  /** By name, each with its own keys. */
  controllers?: Record<string, object | null>;
}

export interface ProviderInput {
  type: string;
  node?: string;
  labels?: Record<string, string | number | boolean>;
  taints?: readonly (string | Pick<Taint, "key" | "value" | "effect">)[];
  namespaces?: readonly string[];
  daemonSets?: boolean;
  /** A duration, or `unlimited`. */
  outageTolerance?: string;
  /** The provider's own keys. */
  [key: string]: unknown;
}

const text = z.string().min(1);
const path = text.refine((value) => !value.includes("\0"), "a path cannot hold a NUL character");
const interval = duration.refine((ms) => ms >= 1000, "must be at least 1s");

const ip = z.string().refine((value) => isIP(value) !== 0, {
  error: ({ input }) => `must be an IP address such as 127.0.0.1, not ${quote(String(input))}`,
  abort: true,
});

const dialledIP = ip.refine(
  (value) => !/^[0.:]+$/.test(value),
  "must be one that can be dialled; to bind them all, set listenAddress",
);

const notARelay = "must be true, false, or the namespace of the gateway";

const kubelet = z.strictObject({
  address: dialledIP
    .optional()
    .describe(
      "The IP address that the API server dials for logs and exec. Default: this host's address towards the API server",
    ),
  listenAddress: ip
    .optional()
    .describe(
      "The IP address that the ports bind, such as `0.0.0.0` behind NAT. Default: `address`, or loopback with `relay`",
    ),
  relay: z
    .union([z.boolean(), z.string()], { error: notARelay })
    .transform(asBoolean)
    .refine((value) => typeof value !== "string" || isDnsLabel(value), notARelay)
    .transform((value) => (value === true ? "farlet-gateway" : (value as string | false) || undefined))
    .optional()
    .describe(
      "Has the API server call through the gateway's relay, where it cannot dial this host: `true`, or the gateway's namespace. Default: `false`",
    ),
  ports: z
    .union([z.string(), z.number()], { error: "must be a port or a range such as 10250-11249" })
    .transform(parsedBy(parsePorts))
    .prefault("10250-11249")
    .describe("A range, or one port. Each node takes one"),
  clientCAFile: path
    .optional()
    .describe(
      "The CA of callers' client certificates. Default: the one in `kube-system/extension-apiserver-authentication`",
    ),
  tlsCertFile: path.optional().describe("The serving certificate, in PEM. Default: one that farlet makes"),
  tlsPrivateKeyFile: path.optional().describe("Its key. Set both or neither"),
  serverTLSBootstrap: z
    .boolean()
    .default(false)
    .describe("Requests the serving certificate from the cluster, and renews it. Not with `tlsCertFile`"),
  nodeLeaseDuration: interval.prefault("40s").describe("Of each node's Lease. At least `1s`"),
  nodeStatusReportFrequency: interval
    .prefault("5m")
    .describe("How often a node's status is written when nothing has changed. At least `1s`"),
  startingStatusDelay: duration
    .prefault("2s")
    .describe(
      "How long a new pod's status is held back while it would only say that the pod is starting. A pod that starts sooner costs one write",
    ),
});

const admission = z
  .strictObject({
    address: dialledIP
      .optional()
      .describe("The IP address that the API server dials. Default: `kubelet.address`, or the relay's"),
    listenAddress: ip
      .optional()
      .describe("The IP address that the port binds. Default: `address`, or what the kubelet ports bind"),
    port: z
      .int()
      .min(1)
      .max(65_535)
      .optional()
      .describe("Set it if a firewall must let the API server through. Default: any free one, kept across restarts"),
    url: z
      .string()
      .refine(
        (value) => /^https:\/\/[^\s/?#@]+\/?$/.test(value) && URL.canParse(value),
        "must be an https URL with no path, such as https://login.example:8443",
      )
      .optional()
      .describe("What the API server dials instead, such as the end of a TCP tunnel. Needs `port`"),
    failurePolicy: z
      .enum(["Fail", "Ignore"])
      .default("Fail")
      .describe("What the API server does with new pods and claims while farlet is down"),
  })
  .refine(({ url, port }) => url === undefined || port !== undefined, {
    path: ["url"],
    error: "needs port as well: the port of this host that the URL leads to",
  });

const onOrOff = z.stringbool({ truthy: ["true", "yes", "on"], falsy: ["false", "no", "off"] });

export function asBoolean(value: unknown): unknown {
  return onOrOff.safeParse(value).data ?? value;
}

/** `admission` needs no keys, so naming it is enough. */
function admissionSwitch(given: unknown): unknown {
  const value = asBoolean(given);
  if (value === false) return undefined;
  return value === true || value === null ? {} : value;
}

const storage = z.strictObject({
  path: path.describe(
    "The folder of the volumes, which is made if it is missing. It must have this path on every host that runs pods",
  ),

  className: z
    .string()
    .refine(isDnsSubdomain, 'must be up to 253 lower-case letters, digits, "-" and "."')
    .default("farlet")
    .describe(
      "Farlets that share a cluster need one each. A class of another provisioner is left alone, with an error in the log",
    ),
  default: z.boolean().default(false).describe("Marks it as the cluster's default class"),
  reclaimPolicy: z.enum(["Delete", "Retain"]).default("Delete").describe("For new volumes"),
});

/** That of an entry with `ssh`. */
export const siteStorage = storage.extend({
  path: path
    .startsWith("/", "is a path at the site, and must be absolute")
    .describe("The folder of the volumes at the site"),
  className: storage.shape.className.unwrap().optional().describe("Default: `farlet-` and the entry's `node`"),
});

const monitoring = z.strictObject({
  listen: listenAddress.describe("An address and a port, such as `0.0.0.0:9464`. A port alone is on loopback"),
});

/** All but the entries of `providers`, whose keys depend on their type. */
export const topLevelSchema = z.strictObject({
  stateDir: path
    .optional()
    .describe(
      "What farlet keeps across restarts. It belongs to one process and one cluster. Default: `./state`, and `DIR/state` under `farlet dev`",
    ),
  kubeconfig: path
    .optional()
    .describe("The cluster to join. Default: `KUBECONFIG`, the pod's service account, `~/.kube/config`"),
  context: text.optional().describe("Of the kubeconfig. Default: its current one"),
  kubelet: kubelet.prefault({}).describe("The kubelet ports and the nodes' timers"),
  providers: z
    .array(z.unknown())
    .default([])
    .describe("The entries that make nodes. It may be empty if there is a controller"),
  admission: z
    .preprocess(admissionSwitch, admission.optional())
    .optional()
    .describe("Webhooks that send a namespace's pods to a provider, and those of CollaSet. On even when left empty"),
  storage: storage.optional().describe("A StorageClass of folders"),
  monitoring: monitoring.optional().describe("Serves `/metrics`, `/livez` and `/readyz`"),
  controllers: z
    .record(z.string(), z.unknown())
    .default({})
    .describe("By name. One that is named with no keys has its defaults"),
});

export type Sections = z.output<typeof topLevelSchema>;

function notANodeName(name: string): string {
  return `${quote(name)} is not a valid node name; use up to 253 lower-case letters, digits, "-" and "."`;
}

function parseTolerance(value: string): number {
  if (value.toLowerCase() === "unlimited") return Infinity;
  if (!/\d/.test(value)) throw new Error(`must be "unlimited" or a duration such as 12h, not ${quote(value)}`);
  return parseDuration(value);
}

/** The keys that every entry of `providers` takes. */
export const commonSchema = z.strictObject({
  type: text.describe("A built-in provider, a path or a package"),
  node: z
    .string()
    .refine(isDnsSubdomain, { error: ({ input }) => notANodeName(String(input)) })
    .optional()
    .describe("The name of its node, or the prefix of its nodes. No two entries may share one. Default: the type"),
  labels: labels.prefault({}).describe("For its nodes, beside the usual ones"),
  taints: taints
    .optional()
    .describe(
      "Replaces its nodes' taints, and `[]` means none. Each is `key=value:Effect`, `key:Effect` or `{ key, value, effect }`",
    ),
  namespaces: z
    .array(
      z
        .string()
        .min(1, { abort: true })
        .refine(isDnsLabel, {
          error: ({ input }) =>
            `${quote(String(input))} is not a valid namespace; use up to 63 lower-case letters, digits and "-"`,
        }),
    )
    // Bounds reach the JSON Schema, so the chart refuses what would give its rights in every namespace.
    .min(1, "is empty, so no pod would run; leave the key out to serve every namespace")
    .optional()
    .describe("Those whose pods it runs. Other pods stay Pending, with the reason. Default: all"),
  daemonSets: z.boolean().default(false).describe("Whether it runs the pods of DaemonSets"),
  outageTolerance: z
    .string({ error: 'must be "unlimited" or a duration such as 12h' })
    .transform(parsedBy(parseTolerance))
    .optional()
    .describe(
      "How long its pods may outlast a node that is not Ready: a duration, or `unlimited`. Without it pods' own tolerations apply. Default: `unlimited` for `slurm`, for `cluster` and with `ssh`",
    ),
});
