import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Config, ProviderConfig } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import { removeTree } from "../host/remove-tree.ts";
import { requireTun } from "../pods/supervisor/network/router.ts";
import { tryPodNetwork } from "../site/trials/pod-network.ts";
import { apptainerOf, installNetworkTools, needsNetworkTools, type ApptainerSearch } from "./apptainer.ts";

export interface NetworkChoice {
  config: Config;
  /** Undefined if the configuration leaves no entry's network open. */
  chosen?: { network: "pod" | "host"; note: string };
}

function leavesItOpen(entry: ProviderConfig): boolean {
  return apptainerOf(entry) !== undefined && (entry.options as { network?: string }).network === undefined;
}

async function tryHere(dir: string, search: ApptainerSearch): Promise<void> {
  // This first, since it saves the download.
  requireTun();
  await installNetworkTools(search);
  const folder = mkdtempSync(join(dir, "network-"));
  await tryPodNetwork(folder, search.signal).finally(() => removeTree(folder));
}

/** Gives the entries that name no network the best that this host allows, and installs what the pod network needs. */
export async function chooseNetwork(config: Config, dir: string, search: ApptainerSearch): Promise<NetworkChoice> {
  const isNamed = config.providers.some((entry) => needsNetworkTools(entry) && !leavesItOpen(entry));
  if (isNamed) await installNetworkTools(search);
  if (!config.providers.some(leavesItOpen)) return { config };
  try {
    await tryHere(dir, search);
    return { config, chosen: { network: "pod", note: 'Each container pod has its own address ("network: pod").' } };
  } catch (error) {
    search.signal?.throwIfAborted();
    const providers = config.providers.map((entry) =>
      leavesItOpen(entry) ? { ...entry, options: { ...(entry.options as object), network: "host" } } : entry,
    );
    const note = `Container pods share this host's network ("network: host"), because ${messageOf(error)}`;
    return { config: { ...config, providers }, chosen: { network: "host", note } };
  }
}
