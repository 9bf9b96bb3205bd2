/** How an exec or an attach ended. */
export type Outcome = { exitCode: number } | { failure: string };

/** How every Status begins. */
export const statusOpening = '{"metadata":{},';

/** From v4 on, the error channel carries a Status in JSON. */
export function carriesStatus(protocol: string): boolean {
  return /^v[45]\./.test(protocol);
}

/** What the error channel says. Before v4 that is the message of a failure, and nothing on success. */
export function formatOutcome(outcome: Outcome, protocol: string): string {
  const status = statusOf(outcome);
  return carriesStatus(protocol) ? statusOpening + JSON.stringify(status).slice(1) : (status.message ?? "");
}

function statusOf(outcome: Outcome): { status: string; message?: string; [field: string]: unknown } {
  if ("failure" in outcome) {
    return { status: "Failure", reason: "InternalError", code: 500, message: outcome.failure || "the command failed" };
  }
  const { exitCode } = outcome;
  if (exitCode === 0) return { status: "Success" };
  // Clients read the code as one byte, so 256 must not reach them.
  if (!Number.isInteger(exitCode) || exitCode < 0 || exitCode > 255) {
    return statusOf({ failure: `the provider gave the exit code ${String(exitCode)}, which is not from 0 to 255` });
  }
  return {
    status: "Failure",
    reason: "NonZeroExitCode",
    message: `command terminated with non-zero exit code: ${exitCode}`,
    details: { causes: [{ reason: "ExitCode", message: String(exitCode) }] },
  };
}
