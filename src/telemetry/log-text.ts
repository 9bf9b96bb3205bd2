import type { LogLevel } from "./log-options.ts";

export interface LogRecord {
  level: LogLevel;
  time: string;
  msg?: string;
  [field: string]: unknown;
}

const levelColours: Record<LogLevel, number> = { debug: 90, info: 32, warn: 33, error: 31 };
const dim = 2;

const shortEscapes: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Pods' authors write some of what is logged, and must not be able to forge a line or drive the terminal. */
export function escapeControls(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => shortEscapes[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** One line for a person: the local time, the level, the message and `key=value` for each field. */
export function formatText({ level, time, msg = "", ...fields }: LogRecord, colour: boolean): string {
  const paint = (code: number, text: string): string => (colour ? `\u001b[${code}m${text}\u001b[0m` : text);
  const pairs = Object.entries(fields).map(([key, value]) => {
    const text = typeof value === "string" && /^[^\s"=\\]+$/.test(value) ? value : JSON.stringify(value);
    return paint(dim, `${escapeControls(key)}=`) + escapeControls(text);
  });
  return `${[
    paint(dim, new Date(time).toTimeString().slice(0, 8)),
    paint(levelColours[level], level.toUpperCase().padEnd(5)),
    escapeControls(String(msg)),
    ...pairs,
  ].join(" ")}\n`;
}
