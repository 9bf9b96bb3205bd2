import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { withDeadline } from "../../async/time.ts";
import type { Config } from "../../config/config.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { isFolderLocked } from "../../host/lock.ts";
import { removeTree } from "../../host/remove-tree.ts";
import type { Check, CheckContext } from "../../sdk/provider.ts";
import { escapeControls } from "../../telemetry/log-text.ts";
import { configOf, type ConfigOptions } from "../config-options.ts";
import { ClusterChecks } from "./cluster-checks.ts";
import { hostChecks } from "./host-checks.ts";
import { stateDirInUse } from "./state-in-use.ts";

export interface DoctorOptions extends ConfigOptions {
  adminKubeconfig?: string;
  output: "table" | "json";
}

interface Result {
  subject: string;
  outcome: "ok" | "warning" | "skipped" | "failed";
  message: string;
}

async function attempt(check: Check, signal: AbortSignal): Promise<Result> {
  const { subject, minutes = 0.5 } = check;
  try {
    const finding = await withDeadline(minutes * 60_000, signal, (limited) => check.run(limited));
    if (typeof finding === "string") return { subject, outcome: "ok", message: finding };
    if ("warning" in finding) return { subject, outcome: "warning", message: finding.warning };
    return { subject, outcome: "skipped", message: finding.skipped };
  } catch (error) {
    signal.throwIfAborted();
    return { subject, outcome: "failed", message: messageOf(error) };
  }
}

function providerChecks(
  { providers, baseDir, stateDir }: Config,
  known: Pick<CheckContext, "client" | "clusterId" | "isRunning">,
  scratch: string,
): Check[] {
  return providers.flatMap(({ provider, options, node }) => {
    const checks = provider.checks?.({
      ...known,
      options,
      node,
      baseDir,
      stateDir: join(stateDir, "providers", node),
      scratchDir: mkdtempSync(join(scratch, "p")),
    });
    const none: Check = { subject: provider.type, run: () => "it has no backend to check" };
    return (checks ?? [none]).map((check): Check => ({
      subject: `${node}: ${check.subject}`,
      minutes: check.minutes,
      run: (signal) => check.run(signal),
    }));
  });
}

/** Runs every check, whatever fails, and tells whether none did. */
export async function runDoctor(options: DoctorOptions, signal: AbortSignal): Promise<boolean> {
  const config = await configOf(options, signal);
  config.stateDir = stateDirInUse(config);
  // If this fails, the check of the state folder tells why.
  const isRunning = ignoringErrors(() => isFolderLocked(config.stateDir)) ?? false;
  const scratch = mkdtempSync(join(tmpdir(), "farlet-doctor-"));
  const cluster = new ClusterChecks(config, options.adminKubeconfig, scratch, isRunning);
  const results: Result[] = [];
  try {
    const reached = await attempt(cluster.reachCheck(), signal);
    const checks = [
      ...cluster.checks(),
      ...hostChecks(config, cluster, isRunning),
      cluster.dialCheck(),
      ...providerChecks(config, { client: cluster.client, clusterId: cluster.identity?.id, isRunning }, scratch),
    ];
    const width = Math.max(...checks.map(({ subject }) => subject.length));
    const report = (result: Result): void => {
      results.push(result);
      const line = `${result.outcome.padEnd(7)}  ${result.subject.padEnd(width)}  ${result.message}`;
      if (options.output === "table") process.stdout.write(`${escapeControls(line)}\n`);
    };
    report(reached);
    for (const check of checks) report(await attempt(check, signal));
  } finally {
    await cluster.close();
    await removeTree(scratch);
  }
  const failures = results.filter(({ outcome }) => outcome === "failed").length;
  const verdict = failures === 0 ? "No check failed." : `${failures} of ${results.length} checks failed.`;
  process.stdout.write(
    options.output === "json" ? `${JSON.stringify({ checks: results }, null, 2)}\n` : `\n${verdict}\n`,
  );
  return failures === 0;
}
