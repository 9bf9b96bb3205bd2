import { isIP } from "node:net";
import { z } from "zod";
import { duration, parsedBy } from "../../provider/options.ts";

function parseAddress(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})$/.exec(text.trim()) ?? [];
  const host = bracketed ?? (plain === "localhost" || !plain ? "127.0.0.1" : plain);
  if (!isIP(host) || !(Number(port) > 0 && Number(port) < 65_536)) {
    throw new Error("must be an address and a port, such as 127.0.0.1:7777");
  }
  return { host, port: Number(port) };
}

function parseNetwork(text: string): { address: string; prefix: number; family: "ipv4" | "ipv6" } {
  const [, address = "", length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text.trim()) ?? [];
  const bits = isIP(address) === 4 ? 32 : 128;
  if (!isIP(address) || Number(length) > bits) throw new Error("must be a network, such as 10.0.0.0/8");
  return { address, prefix: Number(length ?? bits), family: bits === 32 ? "ipv4" : "ipv6" };
}

const address = z.union([z.string(), z.number()]).transform(parsedBy((value) => parseAddress(`${value}`)));
const file = z.string().min(1).optional();

const mqtt = z
  .strictObject({
    url: z.url({ protocol: /^mqtts?$/, error: "must be an mqtt:// or mqtts:// URL" }).optional(),
    listen: address.optional(),
    username: z.string().optional(),
    passwordFile: file,
    caFile: file,
    certFile: file,
    keyFile: file,
  })
  .refine(({ url, listen }) => !(url && listen), "names a broker with url, so it has none of its own to listen")
  .refine(
    ({ url, caFile, certFile }) => !(caFile ?? certFile) || url?.startsWith("mqtts:"),
    "has files for TLS, which needs an mqtts:// url",
  )
  .refine(({ certFile, keyFile }) => !certFile === !keyFile, "needs both certFile and keyFile, or neither");

const http = z.strictObject({
  listen: address.prefault("127.0.0.1:7777"),
  allow: z.array(z.string().transform(parsedBy(parseNetwork))).prefault(["127.0.0.0/8", "::1"]),
  tokenFile: file,
});

export const modulesOptions = z
  .strictObject({
    env: z
      .string()
      .toLowerCase()
      .regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'must be up to 63 letters, digits and "-"')
      .default("dev"),
    mqtt: mqtt.optional(),
    http: http.optional(),
    maxBases: z.int().min(1).default(1000),
    pollInterval: duration.refine((ms) => ms >= 100, "must be at least 100ms").prefault("10s"),
    unreachableAfter: duration.prefault("25s"),
    deadAfter: duration.prefault("60s"),
    orphanGrace: duration.prefault("30s"),
    peerReplicas: z.boolean().default(true),
  })
  .refine(
    ({ pollInterval, unreachableAfter, deadAfter }) => pollInterval < unreachableAfter && unreachableAfter <= deadAfter,
    {
      error: "needs pollInterval below unreachableAfter, and that no more than deadAfter",
    },
  );

export type ModulesOptions = z.output<typeof modulesOptions>;
