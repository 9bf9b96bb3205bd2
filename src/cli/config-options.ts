import { withDeadline } from "../async/time.ts";
import type { Config } from "../config/config.ts";
import { resolvePath } from "../host/resolve-path.ts";
import { loadConfig } from "./load-config.ts";

export interface ConfigOptions {
  config: string;
  kubeconfig?: string;
  context?: string;
}

/** The configuration file, with the cluster that the command line names in place of its own. */
export async function configOf(options: ConfigOptions, signal: AbortSignal): Promise<Config> {
  // Reading from a pipe, or importing a provider, can wait for long: a signal must end that too.
  const config = await withDeadline(Infinity, signal, () => loadConfig(options.config));
  if (options.kubeconfig) config.kubeconfig = resolvePath(".", options.kubeconfig);
  if (options.context) config.context = options.context;
  return config;
}
