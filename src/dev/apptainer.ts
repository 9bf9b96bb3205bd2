import type { Config, ProviderConfig } from "../config/config.ts";
import { findPrograms } from "./programs/find.ts";
import { apptainer } from "./programs/pins.ts";
import type { Progress } from "./progress.ts";

export interface ApptainerSearch {
  binDir?: string;
  onProgress?: Progress;
  signal?: AbortSignal;
}

/** Finds Apptainer as the control plane's programs are found, and installs it from conda-forge if it is nowhere. */
export async function findApptainer({ binDir, onProgress, signal }: ApptainerSearch = {}): Promise<string> {
  return (await findPrograms([apptainer], { binDir, progress: onProgress, signal })).apptainer;
}

function leavesApptainerToPath({ options }: ProviderConfig): boolean {
  const { runtime, apptainer: program } = (options ?? {}) as Record<string, unknown>;
  return program === "apptainer" && runtime !== "process";
}

/** Gives Apptainer to the providers that need it and name none. */
export async function withApptainer(config: Config, search: ApptainerSearch): Promise<Config> {
  if (!config.providers.some(leavesApptainerToPath)) return config;
  const path = await findApptainer(search);
  const providers = config.providers.map((entry) =>
    leavesApptainerToPath(entry) ? { ...entry, options: { ...(entry.options as object), apptainer: path } } : entry,
  );
  return { ...config, providers };
}
