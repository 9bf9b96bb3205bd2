import { createHash } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { chosenSetup } from "../setups.ts";
import { causeOf, scores, surprises, unclearEntries, type Result } from "../verdict.ts";
import { startNode } from "./node.ts";
import { startRegistries } from "./registries.ts";
import { limitOf, schedule } from "./schedule.ts";
import { listTests, runTest } from "./suite.ts";

const { FOCUS, SKIP, JOBS, LOGS, ADDRESS } = process.env;
if (!LOGS || !ADDRESS) throw new Error("start these tests with `npm run test:node-conformance`");
const setup = chosenSetup(process.env);

/** They have variables with a dash in their name. */
const needBash = /consumable via the environment/;

const isChosen = (name: string) => new RegExp(FOCUS ?? "").test(name) && !(SKIP && new RegExp(SKIP).test(name));

/** Some names differ only in their punctuation, or after more characters than a file's name may have. */
function logOf(name: string) {
  const words = name.replace(/\[[^\]]*\]/g, "").match(/\w+/g) ?? [];
  return `${words.join("-").slice(0, 100)}-${createHash("sha256").update(name).digest("hex").slice(0, 6)}.log`;
}

/** A test does not wait for its pods to go, and they would hold the node's cores for their grace period. */
async function clearAway(namespaces: string[]) {
  for (const namespace of namespaces)
    await cluster.kubectl(["delete", "pods", "--all", "-n", namespace, "--grace-period=1", "--wait=false"]);
}

function report({ name, failure }: Result, seconds: number) {
  const cause = causeOf(name, setup.failures);
  const word = failure === undefined ? "ok" : cause ? "known" : "FAILED";
  const lines = [`${word.padEnd(6)} ${seconds.toFixed(0).padStart(4)} s  ${name}`];
  if (failure !== undefined) lines.push(cause ?? failure.replace(/\s+/g, " ").slice(0, 300), logOf(name));
  console.log(lines.join(`\n${" ".repeat(15)}`));
}

test(`${setup.name} fails just the tests that setups.ts lists`, async ({ onTestFinished }) => {
  const all = await listTests();
  expect(unclearEntries(all, setup.failures), "entries that name no test, or several").toEqual([]);
  const names = all.filter(isChosen);
  expect(names, "the tests that FOCUS and SKIP leave").not.toEqual([]);

  const { lists, stop } = await startRegistries();
  onTestFinished(stop);
  const node = await startNode(setup, ADDRESS, join(LOGS, "farlet.log"));
  onTestFinished(() => node.stop());

  console.log(`Running ${names.length} of ${all.length} tests as user ${process.getuid?.()}`);
  const results = await schedule(names, Number(JOBS || 2), async (name) => {
    const started = performance.now();
    const registries = needBash.test(name) ? lists.bash : lists.usual;
    const log = join(LOGS, logOf(name));
    const { failure, namespaces } = await runTest(name, { registries, seconds: limitOf(name), log });
    report({ name, failure }, (performance.now() - started) / 1000);
    await clearAway(namespaces);
    return { name, failure };
  });
  for (const score of scores(results)) console.log(`${setup.name}: ${score}`);
  expect(surprises(results, setup.failures)).toEqual([]);
});
