/**
 * farlet and a site's process speak HTTP/2 over that process's standard input and output, which gives them many streams
 * at once, flow control and cancellation. Each line of its standard error is a `LogLine` in JSON.
 *
 * - `/call`: the request is a `Call` and the response an `Answer`, both as `v8.serialize` writes them.
 * - `/log`: the header `log` has a `LogRequest`, and the response is the log. The request ends when nothing writes to the
 *   log any more. The trailer `failure` is empty if the log is whole.
 * - `/cancel`: the site resets the stream whose id is in the header `stream`. farlet resets none, since Node.js ends the
 *   session of a client that has reset a thousand in a short time.
 */

import type { LogOptions } from "../sdk/provider.ts";
import type { Logger } from "../telemetry/log.ts";

export type Answer = { value: unknown } | { error: { message: string; code?: string; errno?: number } };

export type LogRequest = [folder: string, instance: number, options: Omit<LogOptions, "previous" | "signal">];

export type LogLine = [level: Exclude<keyof Logger, "child">, fields: Record<string, unknown>, message: string];

/** Both ends are ours, so neither limits the other. In megabytes. */
export const sessionOptions = { maxSessionMemory: 4096 };
