import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tryLock } from "../../../src/host/lock.ts";
import { hasEnded } from "../../../src/pods/hub/remaining-pods.ts";

test("a hub takes a pod for ended only on proof", async () => {
  const pods = mkdtempSync(join(tmpdir(), "farlet-pods-"));
  onTestFinished(() => rmSync(pods, { recursive: true }));
  const folder = join(pods, "uid");
  const [asJob, here] = [{ needsSupervisor: false }, { needsSupervisor: true }];
  expect(await hasEnded(join(pods, "unmounted", "uid"), here)).toBe(false);
  expect(await hasEnded(folder, asJob), "removed").toBe(true);
  mkdirSync(folder);
  expect(await hasEnded(folder, asJob), "queued").toBe(false);
  expect(await hasEnded(folder, here), "with no supervisor").toBe(true);
  const lock = tryLock(folder, "lock") as { release(): void };
  writeFileSync(join(folder, "status.json"), "{");
  expect(await hasEnded(folder, here), "supervised").toBe(false);
  lock.release();
  writeFileSync(join(folder, "status.json"), JSON.stringify({ version: 1, finished: true }));
  expect(await hasEnded(folder, asJob), "finished").toBe(true);
});
