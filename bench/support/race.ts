// Runs the contenders in turns, and prints and records their figures.

import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { inArena, storeLoad, type Arena, type Load } from "./arena.ts";
import { drawChart } from "./chart.ts";
import type { ContenderName } from "./contenders.ts";
import { median, summarize } from "./figures.ts";
import { rounds } from "./size.ts";

/** From a figure's name, with its unit, to its value. */
type Figures = Record<string, number>;

function record(title: string, figures: object) {
  const file = join(import.meta.dirname, "../results.json");
  const results = { ...(existsSync(file) && JSON.parse(readFileSync(file, "utf8"))), [title]: figures };
  writeFileSync(file, `${JSON.stringify(results, null, 2)}\n`);
  writeFileSync(join(import.meta.dirname, "../../docs/design/performance.svg"), drawChart(results));
}

export async function race(
  title: string,
  load: Load,
  names: ContenderName[],
  round: (name: ContenderName, arena: Arena) => Promise<Figures>,
) {
  const figures: Record<string, Record<string, number[]>> = {};
  const stored = await storeLoad(load);
  onTestFinished(() => rmSync(stored, { recursive: true, force: true }));
  for (let count = 1; count <= rounds; count++) {
    for (const name of names) {
      const result = Object.entries(await inArena(stored, (arena) => round(name, arena)));
      for (const [figure, value] of result) ((figures[figure] ??= {})[name] ??= []).push(Number(value.toPrecision(4)));
      console.log(
        `  round ${count}, ${name}: ${result.map(([figure, value]) => `${Number(value.toPrecision(3))} ${figure}`).join("; ")}`,
      );
    }
  }
  console.log(`\n${title}: the median and range of ${rounds}`);
  for (const [figure, byName] of Object.entries(figures)) {
    console.log(`  ${figure}`);
    for (const [name, values] of Object.entries(byName)) {
      const short = values.length < rounds ? ` (only ${values.length} of the rounds)` : "";
      const ratio =
        byName.farlet && name !== "farlet" && median(values)
          ? `farlet has ${(median(byName.farlet) / median(values)).toFixed(2)} of it`
          : "";
      console.log(
        `    ${name.padEnd(16)}${summarize(values, "", median(values) < 10 ? 2 : 0).padEnd(28)}${ratio}${short}`,
      );
    }
  }
  if (process.env.BENCH_RECORD) record(title, figures);
  return figures;
}
