/** Runs programs at the site. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { readIfExists, readTail, readVersioned, writeFileDurable } from "../host/files.ts";
import {
  bootId,
  identify,
  isAlive,
  type ProcessIdentity,
  processSpace,
  signalProcess,
} from "../host/process-identity.ts";
import { sbatchCall, slurmEnvironment } from "./slurm-environment.ts";

/** With its controller down, a client of Slurm's tries for about 20 s before it says so. */
export const commandDeadlineMs = 60_000;
export const sbatchDeadlineMs = 90_000;
const answerBytes = 64 * 1024;
const maxOutputBytes = 64 * 1024 * 1024;

/** `failure` says how a program ended that did not succeed. */
export function run(
  program: string,
  args: readonly string[],
): Promise<{ stdout: string; stderr: string; failure?: string }> {
  const options = { env: slurmEnvironment(), cwd: "/", timeout: commandDeadlineMs, maxBuffer: maxOutputBytes };
  return new Promise((resolve) => {
    execFile(program, args, { ...options, killSignal: "SIGKILL" }, (error, stdout, stderr) => {
      const failure = error?.killed
        ? `no answer within ${commandDeadlineMs / 1000} s`
        : `it failed with ${error?.code ?? error?.signal}`;
      resolve({ stdout, stderr, ...(error && { failure }) });
    });
  });
}

/** `submission.json`: sbatch was started, or was about to be. */
interface SubmissionRecord {
  version: 1;
  sbatch: ProcessIdentity | undefined;
  /** Its `processSpace`. */
  host?: string;
  /** In milliseconds. */
  at: number;
}

export function submissionFiles(folder: string): { record: string; stdout: string; stderr: string } {
  return {
    record: join(folder, "submission.json"),
    stdout: join(folder, "sbatch.out"),
    stderr: join(folder, "sbatch.err"),
  };
}

/** sbatch does not start until its process is on record. If we die before that, it never does. */
const gate = 'read -r _ && exec "$@" </dev/null';

/** sbatch writes its answer to the folder itself, so that outlives this process. A throw means that it never started. */
export async function sbatch(
  folder: string,
  program: string,
  args: readonly string[],
): Promise<{ exitCode: number | null; stdout: string; stderr: string }> {
  const files = submissionFiles(folder);
  const call = sbatchCall(args);
  const outputs = [files.stdout, files.stderr].map((path) => openSync(path, "w", 0o600));
  const options = { env: call.env, cwd: folder, detached: true, stdio: ["pipe" as const, ...outputs] };
  const child = spawn("/bin/sh", ["-c", gate, "sh", program, ...call.args], options);
  for (const fd of outputs) closeSync(fd);
  child.stdin?.on("error", () => {});
  await once(child, "spawn");
  const exited = once(child, "exit");
  const pid = child.pid as number;
  const deadline = setTimeout(() => signalProcess(-pid, "SIGKILL"), sbatchDeadlineMs);
  try {
    const record: SubmissionRecord = { version: 1, sbatch: identify(pid), host: processSpace(), at: Date.now() };
    await writeFileDurable(files.record, JSON.stringify(record));
    child.stdin?.write("\n");
  } finally {
    child.stdin?.end();
    await exited;
    clearTimeout(deadline);
  }
  return {
    exitCode: child.exitCode,
    stdout: readTail(files.stdout, answerBytes),
    stderr: readTail(files.stderr, answerBytes),
  };
}

/** What the folder shows of an sbatch, if one was started. One that has overrun its deadline is killed. */
export function readSubmission(folder: string): { isRunning: boolean; stdout: string } | undefined {
  const files = submissionFiles(folder);
  let record: SubmissionRecord | undefined;
  try {
    record = readVersioned<SubmissionRecord>(files.record, 1);
  } catch {
    record = { version: 1, sbatch: undefined, at: 0 };
  }
  if (!record) return undefined;
  const running = record.sbatch && isAlive(record.sbatch) ? record.sbatch : undefined;
  if (running && Date.now() - record.at > sbatchDeadlineMs) signalProcess(-running.pid, "SIGKILL");
  // One that another login host started cannot be seen from here.
  const mayRun =
    record.sbatch !== undefined &&
    (record.sbatch.bootId !== bootId() || (record.host ?? processSpace()) !== processSpace()) &&
    Date.now() - record.at < sbatchDeadlineMs;
  return { isRunning: running !== undefined || mayRun, stdout: readIfExists(files.stdout) ?? "" };
}
