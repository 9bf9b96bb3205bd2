import { stringify } from "yaml";
import { builtIn } from "../built-in.ts";
import type { Config } from "../config/config.ts";
import { loadConfigFile } from "../config/file.ts";
import type { ClusterOptions } from "../providers/cluster/options.ts";
import { cluster } from "../providers/cluster/provider.ts";
import { remoteManifests } from "../providers/cluster/remote/rights.ts";

export interface ManifestsOptions {
  config?: string;
  crds?: boolean;
  /** The node, or true for the only one. */
  remote?: string | boolean;
}

function forRemote({ providers }: Config, node: string | boolean): object[] {
  const entries = providers.filter(({ provider }) => provider === cluster);
  const [entry, another] = entries.filter((one) => node === true || one.node === node);
  if (entry && !another) return remoteManifests(entry.node, entry.options as ClusterOptions);
  if (entries.length === 0)
    throw new Error("--remote needs a provider of the type cluster, and the configuration has none");
  throw new Error(`--remote must name one of: ${entries.map((one) => one.node).join(", ")}`);
}

/** Gives YAML for `kubectl apply --server-side -f -`. */
export async function manifests({ config: file, remote }: ManifestsOptions): Promise<string> {
  const config = file === undefined ? undefined : await loadConfigFile(file, builtIn);
  const used = config && [
    ...config.providers.map(({ provider }) => provider),
    ...config.controllers.map(({ controller }) => controller),
  ];
  const parts = new Set(used ?? [...builtIn.providers, ...builtIn.controllers]);
  const objects = config && remote ? forRemote(config, remote) : [...parts].flatMap(({ crds = [] }) => crds);
  return objects
    .map((object) => `---\n${stringify(object, { aliasDuplicateObjects: false, version: "1.1" })}`)
    .join("");
}
