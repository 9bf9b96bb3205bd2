import { readFileSync } from "node:fs";

export function median(values: number[]) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** The median and the range, as the docs give them. */
export function summarize(values: number[], unit: string, digits = 2) {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((v) =>
    v.toFixed(digits),
  );
  return `${middle}${unit && ` ${unit}`} (${least} to ${most})`;
}

export async function seconds(work: () => Promise<unknown>) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

export function mebibytes(pid: number, field: "Rss" | "Pss") {
  return (
    Number(new RegExp(`^${field}: +(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))![1]) / 1024
  );
}

/** Linux counts in hundredths of a second. */
export function cpuSeconds(pid: number) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)!.split(" ").slice(11);
  return (Number(user) + Number(system)) / 100;
}
