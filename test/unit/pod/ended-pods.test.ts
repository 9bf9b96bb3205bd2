import { appendFileSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { EndedPods } from "../../../src/kubelet/pod/ended-pods.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

const facts = (exitCode: number) => ({ containers: { c: { state: { terminated: { exitCode } } } } });

function stateFolder() {
  const path = mkdtempSync(join(tmpdir(), "farlet-ended-"));
  onTestFinished(() => rmSync(path, { recursive: true }));
  const state = {
    path,
    isAway: false,
    require() {
      if (state.isAway) throw new Error("not there");
    },
  };
  return state;
}

test("the latest ends outlive the process and a torn line", async () => {
  const state = stateFolder();
  const ended = new EndedPods(state, silentLogger, 2);
  for (let index = 0; index < 6; index++) {
    await ended.add(`${index}`, facts(index));
    appendFileSync(join(state.path, "ended-pods.jsonl"), '\n{"version":1,"ui');
  }
  const again = new EndedPods(state, silentLogger, 2);
  expect(["1", "2", "5"].map((uid) => again.find(uid))).toEqual([undefined, facts(2), facts(5)]);
});

test("nothing is written beneath an absent mount, and the end is written once that is back", async () => {
  const state = stateFolder();
  const ended = new EndedPods(state, silentLogger);
  state.isAway = true;
  await ended.add("a", facts(1));
  expect([readdirSync(state.path), ended.find("a")]).toEqual([[], facts(1)]);
  state.isAway = false;
  await ended.add("a", facts(1));
  expect(new EndedPods(state, silentLogger).find("a")).toEqual(facts(1));
});

test("what a container said at its end does not outlast its pod", async () => {
  const state = stateFolder();
  const terminated = { exitCode: 1, message: "cannot log in with hunter2" };
  await new EndedPods(state, silentLogger).add("a", { containers: { c: { state: { terminated } } } });
  expect(readFileSync(join(state.path, "ended-pods.jsonl"), "utf8")).not.toContain("hunter2");
});
