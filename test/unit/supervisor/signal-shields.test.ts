// Slurm is too quick for a test to stop a container while it signals a job, so these tests send its signals.

import { tmpdir } from "node:os";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { SignalShields, sigtermExpectedSeconds } from "../../../src/pods/supervisor/job/signal-shields.ts";

/** The clock stands still from here on. */
async function hangFromFuse() {
  const shields = new SignalShields();
  const { launcher, shield } = await shields.start(tmpdir());
  vi.useFakeTimers({ toFake: ["performance", "setTimeout", "clearTimeout"] });
  onTestFinished(async () => {
    vi.useRealTimers();
    launcher.close();
    await launcher.exited;
  });
  return { shields, launcher, fuse: launcher.spawned, shield: shield! };
}

test("a stop ends the fuse at once, and the container outlives it", async () => {
  const { launcher, shield } = await hangFromFuse();
  expect(await shield()).toBe(false);
  expect(await launcher.attempt("chdir", "/")).toBe(true);
});

test.for([
  ["a SIGCONT", () => process.emit("SIGCONT")],
  ["word of a preemption", (shields: SignalShields) => shields.expectSigterm()],
] as const)("a stop that comes with %s learns of the SIGTERM that follows", async ([, sign]) => {
  const { shields, fuse, shield } = await hangFromFuse();
  const hadSigterm = shield();
  sign(shields);
  await setImmediate();
  await vi.advanceTimersByTimeAsync(sigtermExpectedSeconds * 1000 - 1);
  fuse.kill("SIGTERM");
  expect(await hadSigterm).toBe(true);
});

test("a stop goes on where no SIGTERM follows the SIGCONT, as after a suspension", async () => {
  const { shield } = await hangFromFuse();
  process.emit("SIGCONT");
  const hadSigterm = shield();
  await setImmediate();
  await vi.advanceTimersByTimeAsync(sigtermExpectedSeconds * 1000);
  expect(await hadSigterm).toBe(false);
});
