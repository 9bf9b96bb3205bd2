/** A failed install is a run that has ended. A Node.js base says how, and has its log. For a Java base its answer is both. */

import type { LogLine, OperationReport } from "../../exports/sdk.ts";
import type { Claim } from "./claim.ts";

export function noteFailedInstall(claim: Claim, { end, message, answer }: OperationReport): void {
  if (claim.request.installStrategy === "swap") {
    claim.lastEnd = end ?? claim.lastEnd;
    return;
  }
  const time = new Date();
  claim.lastEnd = { exitCode: 1, reason: "Error", message, ...end, finishedAt: time.getTime() };
  claim.answer = { time, text: answer || message };
}

/** Undefined unless the run that is asked for is a Java module's failed install. */
export function failedInstallLog(claim: Claim | undefined, previous: boolean): LogLine[] | undefined {
  const { answer, facts } = claim ?? {};
  if (!answer || facts?.lastState?.terminated?.finishedAt !== answer.time.toISOString()) return undefined;
  if (!previous && !facts.state.waiting) return undefined;
  const lines = answer.text.trimEnd().split(/\r?\n/);
  return lines.map((text) => ({ time: answer.time, text }));
}
