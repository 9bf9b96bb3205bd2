const second = 1_000_000_000n;
const nanosecondsIn = new Map([
  ["ns", 1n],
  ["us", 1000n],
  ["\u00b5s", 1000n],
  ["\u03bcs", 1000n],
  ["ms", 1_000_000n],
  ["s", second],
  ["m", 60n * second],
  ["h", 3600n * second],
  ["d", 86_400n * second],
]);

/** Go keeps a duration in a signed 64-bit count of nanoseconds. */
const longest = 2n ** 63n - 1n;

const advice = "write one such as 500ms, 40s, 1m30s, 2h or 3d";

/**
 * Reads a duration as Go writes it, with `d` for 24 hours as well, and gives milliseconds.
 * Throws for a negative one, and for a number without a unit.
 */
export function parseDuration(text: string): number {
  if (text.length > 100) throw new Error(`the text is too long to be a duration; ${advice}`);
  const quoted = JSON.stringify(text);
  if (/^\+?(\d+\.?\d*|\.\d+)$/.test(text)) {
    throw new Error(`${text} has no unit; write ${text}s for seconds or ${text}m for minutes`);
  }
  if (/^-[\d.]/.test(text)) throw new Error(`${quoted} is negative, which a duration here cannot be`);

  let rest = text.replace(/^\+/, "");
  let total = 0n;
  do {
    const [term = "", whole = "", fraction = "", unit = ""] = /^(\d*)(?:\.(\d*))?([^\d.]*)/.exec(rest) ?? [];
    const scale = nanosecondsIn.get(unit);
    if (scale === undefined || whole + fraction === "") throw new Error(`${quoted} is not a duration; ${advice}`);
    total += (BigInt(whole + fraction) * scale) / 10n ** BigInt(fraction.length);
    rest = rest.slice(term.length);
  } while (rest !== "");

  if (total > longest) throw new Error(`${quoted} is longer than the longest duration, 292 years`);
  return Number(total / 1_000_000n) + Number(total % 1_000_000n) / 1e6;
}

/** As Go prints whole milliseconds below an hour, such as `250ms`, `10s` or `2m40s`. */
export function formatDuration(ms: number): string {
  const whole = Math.round(ms);
  if (whole < 1000) return whole === 0 ? "0s" : `${whole}ms`;
  return `${whole >= 60_000 ? `${Math.floor(whole / 60_000)}m` : ""}${(whole % 60_000) / 1000}s`;
}
