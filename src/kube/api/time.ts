/** Most calls ask for the present second. */
let last = { second: NaN, text: "" };

/** A `Time` as the API server stores it, in whole seconds, so that what was written compares equal when read back. */
export function timestamp(ms: number): string {
  const second = Math.floor(ms / 1000);
  if (second !== last.second) last = { second, text: `${new Date(ms).toISOString().slice(0, 19)}Z` };
  return last.text;
}

/** A `MicroTime`, which must have exactly six decimals. */
export function microTimestamp(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, -1)}000Z`;
}

/** As in a container's log, with nine decimals. */
export function logTime(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, -1)}000000Z`;
}
