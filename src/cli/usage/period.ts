import { InvalidArgumentError } from "commander";

/** Days in UTC, as `2026-01-31`. Both belong to it. */
export interface Period {
  since?: string;
  until?: string;
}

export function parseDay(text: string): string {
  const ms = /^\d{4}-\d\d-\d\d$/.test(text) ? Date.parse(text) : NaN;
  if (!Number.isNaN(ms) && new Date(ms).toISOString().startsWith(text)) return text;
  throw new InvalidArgumentError("Use a day such as 2026-01-31.");
}
