import { isIP } from "node:net";
import { hostname } from "node:os";
import { z } from "zod";
import { longestTimerMs } from "../../async/time.ts";
import type { Logger } from "../../telemetry/log.ts";

const word = z.string().min(1).max(253);
const port = z.int().min(0).max(65_535).default(0);
const ms = z.number().positive().max(longestTimerMs);

export const baseOptions = z.strictObject({
  /** The URL of farlet's HTTP tunnel. */
  farlet: z.url({ protocol: /^https?$/, error: "must be an http: or https: URL" }),
  /** Shared with farlet, which signs its commands with it. */
  token: z.string("is required").trim().min(1, "must not be empty"),
  /** Default: the host's name and the command port. */
  identity: word.optional(),
  name: word.default("nodejs"),
  version: word.default("1.0.0"),
  clusterName: word.default("default"),
  /** The IP address that both ports listen on and that farlet is told. */
  address: z
    .string()
    .refine((text) => isIP(text) !== 0 && !/^[0.:]+$/.test(text), "must be one IP address, at which farlet can call")
    .default("127.0.0.1"),
  /** Of the modules. For either port, 0 is a free one. */
  port,
  commandPort: port,
  /** To the modules, from one address. */
  requestsPerSecond: z.int().min(1).default(20_000),
  heartbeatMs: ms.default(10_000),
  /** How long a module may take to start, to finish its requests, and to stop. */
  startMs: ms.default(30_000),
  drainMs: ms.default(15_000),
  stopMs: ms.default(10_000),
  log: z.custom<Logger>().optional(),
});

export type BaseOptions = z.input<typeof baseOptions>;

export function defaultIdentity(commandPort: number): string {
  return `${hostname().toLowerCase()}-${commandPort}`;
}
