import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { silentLogger } from "../../../src/kube/log.ts";
import { EndedPods } from "../../../src/kubelet/pod/ended-pods.ts";

const facts = (exitCode: number) => ({ containers: { c: { state: { terminated: { exitCode } } } } });

test("the latest ends outlive the process and a torn line, and a folder that is away stops nothing", async () => {
  const folder = mkdtempSync(join(tmpdir(), "farlet-ended-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const ended = new EndedPods(folder, silentLogger, 2);
  for (let index = 0; index < 6; index++) {
    await ended.add(`${index}`, facts(index));
    appendFileSync(join(folder, "ended-pods.jsonl"), '\n{"version":1,"ui');
  }
  const again = new EndedPods(folder, silentLogger, 2);
  expect(["1", "2", "5"].map((uid) => again.find(uid))).toEqual([undefined, facts(2), facts(5)]);

  const away = new EndedPods(join(folder, "away"), silentLogger);
  await away.add("a", facts(1));
  expect(away.find("a")).toEqual(facts(1));
});
