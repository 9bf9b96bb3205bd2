import { isIP } from "node:net";
import { hostname } from "node:os";
import { z } from "zod";
import { longestTimerMs } from "../../async/time.ts";
import type { Logger } from "../../telemetry/log.ts";

export interface BaseOptions {
  /** The URL of farlet's HTTP tunnel. */
  farlet: string;
  /** Shared with farlet, which signs its commands with it. */
  token: string;
  /** Default: the host's name and the command port. */
  identity?: string;
  name?: string;
  version?: string;
  clusterName?: string;
  /** The IP address that both ports listen on and that farlet is told. Default: 127.0.0.1. */
  address?: string;
  /** Of the modules. Default: a free one. */
  port?: number;
  /** Default: a free one. */
  commandPort?: number;
  /** To the modules, from one address. Default: 20,000. */
  requestsPerSecond?: number;
  heartbeatMs?: number;
  /** How long a module may take to start, to finish its requests, and to stop. */
  startMs?: number;
  drainMs?: number;
  stopMs?: number;
  /** Default: none. */
  log?: Logger;
}

const word = z.string().min(1).max(253);
const port = z.int().min(0).max(65_535).default(0);
const ms = z.number().positive().max(longestTimerMs);

export const baseOptions = z.strictObject({
  farlet: z.url({ protocol: /^https?$/, error: "must be an http: or https: URL" }),
  token: z.string("is required").trim().min(1, "must not be empty"),
  identity: word.optional(),
  name: word.default("nodejs"),
  version: word.default("1.0.0"),
  clusterName: word.default("default"),
  address: z
    .string()
    .refine((text) => isIP(text) !== 0 && !/^[0.:]+$/.test(text), "must be one IP address, at which farlet can call")
    .default("127.0.0.1"),
  port,
  commandPort: port,
  requestsPerSecond: z.int().min(1).default(20_000),
  heartbeatMs: ms.default(10_000),
  startMs: ms.default(30_000),
  drainMs: ms.default(15_000),
  stopMs: ms.default(10_000),
  log: z.custom<Logger>().optional(),
});

export function defaultIdentity(commandPort: number): string {
  return `${hostname().toLowerCase()}-${commandPort}`;
}
