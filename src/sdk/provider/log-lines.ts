import { logTime } from "../../kube/api/time.ts";
import type { LogOptions } from "./streams.ts";

export interface LogLine {
  time: Date;
  /** Without its newline. */
  text: string;
}

/** Applies `tailLines`, `since` and `timestamps` to the lines so far, and under `follow` to the `later` ones. */
export async function* selectLogLines(
  lines: readonly LogLine[],
  { tailLines = Infinity, since, timestamps, follow }: LogOptions,
  later?: AsyncIterable<LogLine>,
): AsyncGenerator<string> {
  const format = ({ time, text }: LogLine): string =>
    timestamps ? `${logTime(time.getTime())} ${text}\n` : `${text}\n`;
  const wanted = ({ time }: LogLine): boolean => !since || time >= since;
  for (const line of lines.slice(Math.max(0, lines.length - tailLines))) if (wanted(line)) yield format(line);
  if (follow && later) for await (const line of later) if (wanted(line)) yield format(line);
}
