/**
 * Changes a hosts file under its readers. The file is a mount point, so it cannot be replaced, and a reader takes it in
 * several reads. So no line ever moves: it is written as a comment, and its first byte alone turns it on and off.
 */

import { grouped } from "../../../data/grouped.ts";

/** Ends the lines that are ours. All others are left as they are. */
const mark = " #farlet";
/** Lines are padded to a multiple of this, so that one can take the place of another. */
const slotBytes = 64;

export interface Edit {
  /** Undefined for the end of the file. */
  at?: number;
  text: string;
}

interface Slot {
  at: number;
  text: string;
}

function slotsIn(file: string): Slot[] {
  let next = 0;
  return file.split("\n").flatMap((text) => {
    const at = next;
    next += text.length + 1;
    return text.endsWith(mark) && next <= file.length ? { at, text } : [];
  });
}

function padded(line: string): string {
  const length = Math.ceil((line.length + mark.length + 1) / slotBytes) * slotBytes;
  return line.padEnd(length - mark.length - 1) + mark;
}

/**
 * The edits that bring `file`, with a character for each byte, nearer to having `lines`: none once it has. Each step is
 * safe only after the one before, so apply them in order, read the file, and ask again. New lines are turned on before
 * old ones are turned off. `isQuiet` tells whether a line has been off for so long that no reader can be within it.
 */
export function nextEdits(file: string, lines: readonly string[], isQuiet: (at: number) => boolean): Edit[] {
  const slots = slotsIn(file);
  const missing = new Set(lines.map(padded));
  const unwanted = slots.filter(({ text }) => !text.startsWith("#") && !missing.delete(text));
  if (missing.size === 0) return unwanted.map(({ at }) => ({ at, text: "#" }));

  const off = slots.filter(({ text }) => text.startsWith("#"));
  const byText = grouped(off, ({ text }) => [text]);
  const turnedOn = [...missing].flatMap((text) => {
    const slot = byText.get(`#${text.slice(1)}`)?.pop();
    return slot ? { at: slot.at, text: text.charAt(0) } : [];
  });
  if (turnedOn.length > 0) return turnedOn;

  const free = grouped(off, ({ at, text }) => (isQuiet(at) ? [text.length] : []));
  const placed = Array.from(missing, (text) => ({ at: free.get(text.length)?.pop()?.at, text: `#${text.slice(1)}` }));
  const added = placed.flatMap(({ at, text }) => (at === undefined ? `${text}\n` : [])).join("");
  const ending = added && [{ text: (/[^\n]$/.test(file) ? "\n" : "") + added }];
  return [...placed.filter(({ at }) => at !== undefined), ...(ending || [])];
}
