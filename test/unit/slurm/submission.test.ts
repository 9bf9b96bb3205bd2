// A stand-in for sbatch gives the refusals that need accounting or a broken network, in the words of Slurm's source.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { Controller } from "../../../src/providers/slurm/controller.ts";
import { Submission } from "../../../src/providers/slurm/submission.ts";
import { WaitingError } from "../../../src/sdk/provider.ts";
import { startSite } from "../../../src/site/site-process.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

const lifetime = new AbortController();
const { signal } = lifetime;
const site = startSite({ subject: "the site", log: silentLogger, signal });
afterAll(() => lifetime.abort());

const failed = "sbatch: error: Batch job submission failed:";
const policy = `${failed} Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)`;

async function submitTo(script: string) {
  const dir = mkdtempSync(join(tmpdir(), "farlet-sbatch-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, "script"), script);
  const submission = await Submission.open(site, dir);
  const error = await submission.submit("/bin/sh", [join(dir, "script")], signal).catch((thrown) => thrown);
  return { error, reopened: await Submission.open(site, dir) };
}

test.for([
  [`sbatch: error: QOSMaxSubmitJobPerUserLimit\n${policy}`, "SlurmBusy", false],
  [`sbatch: error: AssocGrpSubmitJobsLimit\n${policy}`, "SlurmBusy", false],
  [`sbatch: error: QOSMaxWallDurationPerJobLimit\n${policy}`, "SlurmRefused", false],
  [`${failed} Required partition not available (inactive or drain)`, "SlurmBusy", false],
  [`${failed} Socket timed out on send/recv operation`, "SlurmUnreachable", true],
  [`${failed} Unexpected missing socket error`, "SlurmUnreachable", true],
  [`${failed} MaxJobCount limit reached`, "SlurmBusy", false],
  [`${failed} System submissions disabled`, "SlurmBusy", false],
  [`${failed} Rate limit exceeded, please retry later`, "SlurmBusy", false],
  [`${failed} Job can not start due to maintenance reservation.`, "SlurmBusy", false],
  [
    `sbatch: error: Ask for whole sockets, or your job is timed out\n${failed} Unspecified error`,
    "SlurmRefused",
    false,
  ],
  [`sbatch: error: Invalid --sockets-per-node specification`, "SlurmRefused", false],
  [
    `sbatch: error: Slurm temporarily unable to accept job, sleeping and retrying\n${failed} Invalid qos specification`,
    "SlurmRefused",
    false,
  ],
  [`${failed} Process is shutting down and closing all communications`, "SlurmUnreachable", true],
  [`${failed} Header lengths are longer than data received`, "SlurmUnreachable", true],
  [`${failed} No route to host`, "SlurmUnreachable", true],
  ["", "SlurmUnreachable", true],
] as const)("%j is %s", async ([words, reason, mayHaveJob]) => {
  const { error, reopened } = await submitTo(`/bin/cat >&2 <<'END'\n${words}\nEND\nexit 1`);
  expect(error).toMatchObject({ reason });
  expect(reopened.wasTried).toBe(mayHaveJob);
});

test.for(["42", "42;cluster", "a site's banner\nSubmitted batch job 42"])("%j names the job", async (output) => {
  expect(await submitTo(`echo "${output}"`)).toMatchObject({ error: undefined, reopened: { id: "42" } });
});

test("an sbatch whose site dies under it counts as tried, and its answer is read later", async () => {
  const dir = mkdtempSync(join(tmpdir(), "farlet-sbatch-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const submission = await Submission.open(site, dir);
  const script = "kill -KILL $PPID; until [ -e go ]; do sleep 0.05; done; echo 42";
  await expect(submission.submit("/bin/sh", ["-c", script], signal)).rejects.toThrow("has ended");
  expect(submission).toMatchObject({ wasTried: true, id: undefined });
  await expect.poll(() => submission.isRunning(), { timeout: 30_000 }).toBe(true);
  writeFileSync(join(dir, "go"), "");
  await expect.poll(() => submission.isRunning(), { timeout: 30_000 }).toBe(false);
  expect(submission.id).toBe("42");
});

test("pods of a queue that is full share one refusal, and other queues go on", async () => {
  const controller = new Controller({}, 3_600_000);
  const full = vi.fn(() => Promise.reject(new WaitingError("full", "SlurmBusy")));
  for (let pod = 0; pod < 20; pod++) await expect(controller.submit("a", signal, full)).rejects.toThrow("full");
  expect(full).toHaveBeenCalledOnce();
  await expect(controller.submit("b", signal, async () => {})).resolves.toBeUndefined();
});
