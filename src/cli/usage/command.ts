import type { Config } from "../../config/config.ts";
import { messageOf } from "../../data/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import { KubeClient } from "../../kube/client/client.ts";
import { loadConnection } from "../../kube/client/connection/load.ts";
import { readIdentity } from "../../kubelet/state/state-folder.ts";
import type { UsageTotal } from "../../sdk/provider.ts";
import { silentLogger as log } from "../../telemetry/log.ts";
import { configOf, type ConfigOptions } from "../config-options.ts";
import { stateDirInUse } from "../doctor/state-in-use.ts";
import type { Period } from "./period.ts";
import { usageReport, usageTable } from "./report.ts";

export interface UsageOptions extends ConfigOptions, Period {
  output: "table" | "json";
}

/** The cluster is asked only on a host that has no state folder. */
async function clusterIdOf(config: Config, signal: AbortSignal): Promise<string> {
  const identity = readIdentity(stateDirInUse(config));
  if (identity) return identity.clusterId;
  const connection = await loadConnection(config).catch((error: unknown) => {
    const advice = `For "farlet dev", name the kubeconfig that it printed`;
    throw new Error(`${config.stateDir} is no state folder, and ${messageOf(error)}. ${advice}`, { cause: error });
  });
  const client = new KubeClient(connection, { log });
  try {
    return (await client.get(resources.namespaces, { name: "kube-system" }, { signal })).metadata?.uid ?? "";
  } finally {
    client.close();
  }
}

/** Reads the providers' own records, so it needs no farlet to be running. */
export async function runUsage({ since, until, output, ...options }: UsageOptions, signal: AbortSignal): Promise<void> {
  const config = await configOf(options, signal);
  const entries = config.providers.filter(({ provider }) => provider.usage);
  if (entries.length === 0) throw new Error(`no provider in ${options.config} records usage, as slurm does`);
  const shared = { baseDir: config.baseDir, clusterId: await clusterIdOf(config, signal), signal };
  const totals: (readonly UsageTotal[])[] = [];
  for (const { provider, options, node } of entries) {
    try {
      totals.push((await provider.usage?.({ ...shared, options, node })) ?? []);
    } catch (error) {
      signal.throwIfAborted();
      throw new Error(`cannot read the usage of ${node}: ${messageOf(error)}`, { cause: error });
    }
  }
  const report = usageReport(totals.flat(), { since, until });
  process.stdout.write(output === "json" ? `${JSON.stringify(report, null, 2)}\n` : usageTable(report));
}
