// Slurm is too quick for a test to stop a container while it signals a job, so these tests send its signals.

import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { statusOf } from "../../../src/host/process-identity.ts";
import { Job } from "../../../src/pods/supervisor/job/job.ts";
import { sigtermExpectedSeconds } from "../../../src/pods/supervisor/job/signal-shields.ts";

/** The clock stands still from here on. */
async function hangFromFuse() {
  const job = new Job({ site: "/absent/site.json" }, { isStep: true });
  const shields = job.shields!;
  const { launcher, shield } = await shields.start(tmpdir());
  vi.useFakeTimers({ toFake: ["performance", "setTimeout", "clearTimeout"] });
  onTestFinished(async () => {
    vi.useRealTimers();
    launcher.close();
    await launcher.exited;
  });
  return { job, launcher, fuse: launcher.spawned, shield };
}

test("a stop ends the fuse at once, and the container outlives it", async () => {
  const { launcher, shield } = await hangFromFuse();
  expect(await shield(30)).toBe(false);
  expect(await launcher.attempt("chdir", "/")).toBe(true);
});

test("the container ignores no signal, and its death by one is its exit code", async () => {
  const { launcher } = await hangFromFuse();
  expect(statusOf(launcher.pid)("SigIgn")).toMatch(/^0+$/);
  process.kill(launcher.pid, "SIGINT");
  expect(await launcher.exited).toBe(130);
});

test("a launcher whose reaper is killed counts as killed, and ends", async () => {
  const { launcher } = await hangFromFuse();
  process.kill(Number(statusOf(launcher.pid)("PPid")), "SIGKILL");
  expect([await launcher.exited, await once(launcher.spawned, "close")]).toEqual([137, [0, null]]);
});

async function expectToLearnOfSigterm(fuse: ChildProcess, hadSigterm: Promise<boolean>) {
  await setImmediate();
  await vi.advanceTimersByTimeAsync(sigtermExpectedSeconds * 1000 - 1);
  fuse.kill("SIGTERM");
  expect(await hadSigterm).toBe(true);
}

test("a stop that comes with a SIGCONT learns of the SIGTERM that follows", async () => {
  const { fuse, shield } = await hangFromFuse();
  const hadSigterm = shield(30);
  process.emit("SIGCONT");
  await expectToLearnOfSigterm(fuse, hadSigterm);
});

test("a step that has heard of its preemption learns of the SIGTERM that follows", async () => {
  const { job, fuse, shield } = await hangFromFuse();
  vi.spyOn(job.slurm, "standing").mockResolvedValue({ limit: 60, left: 60, preempted: true });
  await job.ask();
  await expectToLearnOfSigterm(fuse, shield(30));
});

test.for([
  [30, sigtermExpectedSeconds * 1000],
  [2, 1000],
  [0, 0],
])("where no SIGTERM follows a SIGCONT, a stop with %i s of grace goes on after %i ms", async ([grace, waitMs]) => {
  const { shield } = await hangFromFuse();
  process.emit("SIGCONT");
  const hadSigterm = shield(grace);
  await setImmediate();
  await vi.advanceTimersByTimeAsync(waitMs);
  expect(await hadSigterm).toBe(false);
});
