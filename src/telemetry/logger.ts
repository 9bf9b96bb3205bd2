import type { Writable } from "node:stream";
import { pino, stdTimeFunctions, type Logger as Pino } from "pino";
import { messageOf } from "../data/errors.ts";
import type { LogFormat, LogLevel } from "./log-options.ts";
import { formatText, type LogRecord } from "./log-text.ts";
import type { Logger, LogMethod } from "./log.ts";

export interface LoggerOptions {
  level?: LogLevel | undefined;
  /** `auto` is text on a terminal and JSON elsewhere. */
  format?: LogFormat | undefined;
  stream?: Writable & { isTTY?: boolean };
  env?: NodeJS.ProcessEnv;
}

/** A reader that has stalled costs lines, and neither memory nor heartbeats. */
const largestBacklogBytes = 4 * 1024 * 1024;

export function createLogger(options: LoggerOptions = {}): Logger {
  const { level = "info", format = "auto", stream = process.stderr, env = process.env } = options;
  const isTerminal = stream.isTTY === true;
  const asText = format === "text" || (format === "auto" && isTerminal);
  const colour = isTerminal && !env.NO_COLOR && env.TERM !== "dumb";
  let dropped = 0;

  function write(line: string): void {
    if (stream.writableLength > largestBacklogBytes) {
      dropped++;
      return;
    }
    if (dropped > 0) {
      const time = new Date().toISOString();
      send(`${JSON.stringify({ level: "warn", time, lines: dropped, msg: "dropped log lines that nothing read" })}\n`);
      dropped = 0;
    }
    send(line);
  }

  function send(line: string): void {
    if (stream.writable) stream.write(asText ? formatText(JSON.parse(line) as LogRecord, colour) : line);
  }

  const formatters = { level: (label: string) => ({ level: label }) };
  return adapt(pino({ level, base: null, timestamp: stdTimeFunctions.isoTime, formatters }, { write }));
}

function adapt(logger: Pino): Logger {
  const method = (level: LogLevel): LogMethod =>
    logger.isLevelEnabled(level) ? (fields, message) => logger[level](plain(fields), message) : () => {};
  return {
    debug: method("debug"),
    info: method("info"),
    warn: method("warn"),
    error: method("error"),
    child: (fields) => adapt(logger.child(plain(fields))),
  };
}

const reserved = new Set(["level", "time", "msg"]);

/** Gives errors as their messages, and keeps a field from taking the place of the record's own. */
function plain(fields: Record<string, unknown> | string): Record<string, unknown> {
  // A provider in plain JavaScript may well call `log.info("text")`.
  if (typeof fields === "string") return { msg: fields };
  return Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [
      reserved.has(key) ? `_${key}` : key,
      value instanceof Error ? messageOf(value) : value,
    ]),
  );
}
