import { z } from "zod";
import { hostOf } from "../../exports/host.ts";
import {
  duration,
  formatCidr,
  listenAddress,
  parseAddress,
  parseNetwork,
  isLoopback,
  type Cidr,
  parsedBy,
} from "../../exports/sdk.ts";

function allowedNetwork(text: string): Cidr {
  const network = parseNetwork(text);
  // A digit lost from the prefix would otherwise let in far more than was meant.
  if (network.value !== parseAddress(text.trim().replace(/\/.*/, ""))?.value)
    throw new Error(`is not where its network begins: write ${formatCidr(network)} if you mean all of that`);
  return network;
}

function sendsPasswordInClear(text = "", passwordFile: string | undefined): boolean {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url?.protocol === "mqtt:" && Boolean(passwordFile ?? url.password) && !isLoopback(hostOf(url));
}

const file = z.string().min(1).optional();

const mqtt = z
  .strictObject({
    url: z
      .url({ protocol: /^mqtts?$/, error: "must be an mqtt:// or mqtts:// URL" })
      .optional()
      .describe("`mqtt://`, or `mqtts://`, whose certificate is verified. Default: an embedded broker"),
    listen: listenAddress
      .optional()
      .describe("Of the embedded broker, which speaks MQTT 3 without TLS. Default: `127.0.0.1:1883`"),
    username: z
      .string()
      .min(1)
      .optional()
      .describe("The login for the broker, and the only one that the embedded broker takes"),
    passwordFile: file.describe("Holds that login's password"),
    caFile: file.describe("For `mqtts://`. Default: the system's CAs"),
    certFile: file.describe("A client certificate for `mqtts://`"),
    keyFile: file.describe("Its key"),
    trustNetwork: z
      .boolean()
      .default(false)
      .describe("Allows a password over `mqtt://`, or the embedded broker, beyond loopback"),
  })
  .refine(
    ({ url, passwordFile, trustNetwork }) => trustNetwork || !sendsPasswordInClear(url, passwordFile),
    "would send its password over the network in clear: use an mqtts:// url, or set trustNetwork: true",
  )
  .refine(
    ({ listen, trustNetwork }) => trustNetwork || !listen || isLoopback(listen.host),
    "would take logins from the network in clear: use a broker with an mqtts:// url, or set trustNetwork: true",
  )
  .refine(({ url, listen }) => !(url && listen), "names a broker with url, so it has none of its own to listen")
  .refine(
    ({ url, caFile, certFile }) => !(caFile ?? certFile) || url?.startsWith("mqtts:"),
    "has files for TLS, which needs an mqtts:// url",
  )
  .refine(({ certFile, keyFile }) => !certFile === !keyFile, "needs both certFile and keyFile, or neither");

const http = z.strictObject({
  listen: listenAddress.prefault("127.0.0.1:7777").describe("Where bases send heartbeats"),
  allow: z
    .array(z.string().transform(parsedBy(allowedNetwork)))
    .prefault(["127.0.0.0/8", "::1"])
    .describe("The networks that they may come from"),
  tokenFile: file.describe("Holds the token of Node.js bases, which encrypts and signs their commands"),
});

export const modulesOptions = z
  .strictObject({
    env: z
      .string()
      .toLowerCase()
      .regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'must be up to 63 letters, digits and "-"')
      .default("dev")
      .describe("In node names, labels and MQTT topics. A stock Java base's is `default`"),
    mqtt: mqtt.optional(),
    http: http.optional(),
    maxBases: z.int().min(1).default(1000).describe("Further ones are refused. Each needs one of `kubelet.ports`"),
    pollInterval: duration
      .refine((ms) => ms >= 100, "must be at least 100ms")
      .prefault("10s")
      .describe("Between two queries of a base's health and modules"),
    unreachableAfter: duration.prefault("25s").describe("The silence after which its node is not Ready"),
    deadAfter: duration.prefault("60s").describe("The silence after which its node is deleted"),
    orphanGrace: duration
      .prefault("30s")
      .describe("How long a module of farlet's may have no pod. One from a baseline has four times that"),
    ownsBases: z
      .boolean()
      .default(false)
      .describe("Whether farlet also uninstalls and replaces modules that it did not install"),
    peerReplicas: z.boolean().default(true).describe("Whether farlet scales peer Deployments"),
  })
  .refine(
    ({ pollInterval, unreachableAfter, deadAfter }) => pollInterval < unreachableAfter && unreachableAfter <= deadAfter,
    {
      error: "needs pollInterval below unreachableAfter, and that no more than deadAfter",
    },
  );

export type ModulesOptions = z.output<typeof modulesOptions>;
