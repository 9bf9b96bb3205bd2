import { isIP } from "node:net";
import { z } from "zod";
import { parseDuration } from "../kube/duration.ts";
import { isDnsLabel, isDnsSubdomain } from "../kube/names.ts";
import type { Taint } from "../kube/types.ts";
import { duration, parsedBy } from "../provider/options.ts";
import { quote } from "./key-path.ts";
import { labels, taints } from "./node-marks.ts";
import { parsePorts } from "./ports.ts";

/** The shape of the configuration file. docs/configuration.md describes each key. */
export interface ConfigInput {
  stateDir?: string;
  kubeconfig?: string;
  context?: string;
  kubelet?: z.input<typeof kubelet>;
  providers?: readonly ProviderInput[];
  admission?: boolean | z.input<typeof admission>;
  storage?: z.input<typeof storage>;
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

const kubelet = z.strictObject({
  address: dialledIP.optional(),
  listenAddress: ip.optional(),
  ports: z
    .union([z.string(), z.number()], { error: "must be a port or a range such as 10250-11249" })
    .transform(parsedBy(parsePorts))
    .prefault("10250-11249"),
  clientCAFile: path.optional(),
  tlsCertFile: path.optional(),
  tlsPrivateKeyFile: path.optional(),
  serverTLSBootstrap: z.boolean().default(false),
  nodeLeaseDuration: interval.prefault("40s"),
  nodeStatusReportFrequency: interval.prefault("5m"),
  startingStatusDelay: duration.prefault("2s"),
});

const admission = z
  .strictObject({
    address: dialledIP.optional(),
    listenAddress: ip.optional(),
    port: z.int().min(1).max(65_535).optional(),
    url: z
      .string()
      .refine(
        (value) => /^https:\/\/[^\s/?#@]+\/?$/.test(value) && URL.canParse(value),
        "must be an https URL with no path, such as https://login.example:8443",
      )
      .optional(),
    failurePolicy: z.enum(["Fail", "Ignore"]).default("Fail"),
  })
  .refine(({ url, port }) => url === undefined || port !== undefined, {
    path: ["url"],
    error: "needs port as well: the port of this host that the URL leads to",
  });

/** `admission` needs no keys, so naming it is enough. */
function admissionSwitch(value: unknown): unknown {
  if (value === false) return undefined;
  return value === true || value === null ? {} : value;
}

const storage = z.strictObject({
  path,
  className: z
    .string()
    .refine(isDnsSubdomain, 'must be up to 253 lower-case letters, digits, "-" and "."')
    .default("farlet"),
  default: z.boolean().default(false),
  reclaimPolicy: z.enum(["Delete", "Retain"]).default("Delete"),
});

/** All but the entries of `providers`, whose keys depend on their type. */
export const topLevelSchema = z.strictObject({
  stateDir: path.optional(),
  kubeconfig: path.optional(),
  context: text.optional(),
  kubelet: kubelet.prefault({}),
  providers: z.array(z.unknown()).optional(),
  admission: z.preprocess(admissionSwitch, admission.optional()).optional(),
  storage: storage.optional(),
  controllers: z.record(z.string(), z.unknown()).optional(),
});

export function notANodeName(name: string): string {
  return `${quote(name)} is not a valid node name; use up to 253 lower-case letters, digits, "-" and "."`;
}

function parseTolerance(value: string): number {
  if (value.toLowerCase() === "unlimited") return Infinity;
  if (!/\d/.test(value)) throw new Error(`must be "unlimited" or a duration such as 12h, not ${quote(value)}`);
  return parseDuration(value);
}

/** The keys that every entry of `providers` takes. */
export const commonSchema = z.strictObject({
  type: text,
  node: z
    .string()
    .refine(isDnsSubdomain, { error: ({ input }) => notANodeName(String(input)) })
    .optional(),
  labels: labels.default(() => ({})),
  taints: taints.optional(),
  namespaces: z
    .array(
      z.string().refine(isDnsLabel, {
        error: ({ input }) =>
          `${quote(String(input))} is not a valid namespace; use up to 63 lower-case letters, digits and "-"`,
      }),
    )
    .refine((names) => names.length > 0, "is empty, so no pod would run; leave the key out to serve every namespace")
    .optional(),
  daemonSets: z.boolean().default(false),
  outageTolerance: z
    .string({ error: 'must be "unlimited" or a duration such as 12h' })
    .transform(parsedBy(parseTolerance))
    .optional(),
});
