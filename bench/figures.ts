import { readFileSync } from "node:fs";

/** The median and the range, as the docs give them. */
export function summarize(values: number[], unit: string, digits = 2) {
  const sorted = values.toSorted((a, b) => a - b);
  const [median, least, most] = [sorted[sorted.length >> 1], sorted[0], sorted.at(-1)!].map((v) => v.toFixed(digits));
  return `${median} ${unit} (${least} to ${most})`;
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
