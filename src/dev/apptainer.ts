import type { Config, ProviderConfig } from "../config/config.ts";
import { apptainer, imageTools } from "../host/helpers/pins.ts";
import { findPrograms } from "./programs/find.ts";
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

/** `findHelper` knows no named folder, so these are always in the cache. */
export async function installImageTools({ onProgress, signal }: ApptainerSearch = {}): Promise<void> {
  await findPrograms(imageTools, { env: { ...process.env, FARLET_BIN_DIR: "" }, progress: onProgress, signal });
}

/** The value of the key `apptainer`, if the provider runs containers. */
export function apptainerOf({ options }: ProviderConfig): string | undefined {
  const { runtime, apptainer: program } = (options ?? {}) as Record<string, unknown>;
  return typeof program === "string" && runtime !== "process" ? program : undefined;
}

function leavesApptainerToPath(entry: ProviderConfig): boolean {
  return apptainerOf(entry) === "apptainer";
}

/** Installs what containers need, and gives Apptainer to the providers that need it and name none. */
export async function withApptainer(config: Config, search: ApptainerSearch): Promise<Config> {
  if (!config.providers.some(apptainerOf)) return config;
  const path = config.providers.some(leavesApptainerToPath) ? await findApptainer(search) : undefined;
  await installImageTools(search);
  const providers = config.providers.map((entry) =>
    leavesApptainerToPath(entry) ? { ...entry, options: { ...(entry.options as object), apptainer: path } } : entry,
  );
  return { ...config, providers };
}
