// `npm run bench -- [NAME...] [--tiny] [--rounds N] [--only CONTENDER,...] [--record]`. See docs/design/performance.md.

import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Command } from "commander";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const all = readdirSync("bench").flatMap((file) => /^(.*)\.bench\.ts$/.exec(file)?.[1] ?? []);
const contenders = ["farlet", "released", "floor", "floor-watching", "vk-default", "vk-tuned", "kwok"];
const usual = ["start", "churn", "latency", "idle"];

const command = new Command("npm run bench --")
  .argument("[names...]", `all, or some of: ${all.join(", ")}`, usual)
  .option("--tiny", "a few pods, one round and no Go peers: shows only that the benchmarks work")
  .option("--rounds <count>", "for each contender (default: 3)")
  .option("--only <contenders>", `some of ${contenders.join(",")}`)
  .option("--record", "keep the figures in bench/results.json, and draw docs/design/performance.svg")
  .addHelpText(
    "after",
    "\nPODS and NODES in the environment change a size. EVENTS=0 or 1 chooses the races without or with events.",
  )
  .parse();
const [asked] = command.processedArgs;
const { tiny, rounds, only, record } = command.opts();
const names = asked.includes("all") ? all : asked;
for (const name of names)
  if (!all.includes(name)) command.error(`there is no benchmark ${name}; there are: ${all.join(", ")}`);
if (rounds !== undefined && !/^[1-9]\d*$/.test(rounds)) command.error("--rounds takes a whole number above 0");
const sizes = ["PODS", "NODES"].filter((name) => process.env[name]);
for (const name of sizes)
  if (!/^[1-9]\d*$/.test(process.env[name])) command.error(`${name} takes a whole number above 0`);
for (const name of only?.split(",") ?? []) {
  if (!contenders.includes(name)) command.error(`there is no contender ${name}; there are: ${contenders.join(", ")}`);
  if (tiny && !/^(farlet|floor)/.test(name)) command.error(`--tiny runs no Go peer, such as ${name}`);
}
if (record && (tiny || only || rounds || sizes.length > 0))
  command.error("--record keeps only whole runs: leave out --tiny, --only, --rounds, PODS and NODES");

const env = {
  ...process.env,
  BENCH_TINY: tiny && "1",
  ROUNDS: rounds ?? (tiny && "1"),
  BENCH_ONLY: only,
  BENCH_RECORD: record && "1",
};
const files = names.map((name) => `bench/${name}.bench.ts`);
process.exitCode =
  spawnSync("node_modules/.bin/vitest", ["run", "--project", "bench", ...files], { env, stdio: "inherit" }).status ?? 1;
