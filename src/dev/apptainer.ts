import { type Config, isFar, type ProviderConfig } from "../config/config.ts";
import { ignoringErrors, messageOf } from "../data/errors.ts";
import { findHelper } from "../host/helpers/find.ts";
import { apptainer, imageTools, networkTools, siteNodejs } from "../host/helpers/pins.ts";
import type { Software } from "../host/software.ts";
import { findPrograms } from "./programs/find.ts";
import { packPrograms } from "./programs/pack.ts";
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

export function installImageTools(search: ApptainerSearch = {}): Promise<void> {
  return installHelpers(imageTools, search);
}

export function installNetworkTools(search: ApptainerSearch = {}): Promise<void> {
  return installHelpers(networkTools, search);
}

/** `findHelper` knows no named folder. A host that can install nothing, as without a network, keeps to what it has. */
async function installHelpers(wanted: Software[], { onProgress, signal }: ApptainerSearch): Promise<void> {
  try {
    await findPrograms(wanted, { binDir: "", progress: onProgress, signal });
  } catch (error) {
    signal?.throwIfAborted();
    const programs = wanted.flatMap((software) => software.programs);
    if (!programs.every((program) => ignoringErrors(() => findHelper(program)))) throw error;
    onProgress?.(`Using this host's own programs, because of this: ${messageOf(error)}`, "notice");
  }
}

/** Installs and packs what the sites of entries with `ssh` need. Tells whether there are any. */
export async function packForSites(
  { providers }: Pick<Config, "providers">,
  { onProgress = () => {}, signal }: ApptainerSearch = {},
): Promise<boolean> {
  const far = providers.filter(isFar);
  if (far.length === 0) return false;
  if (process.platform !== "linux")
    throw new Error(`farlet brings a site this host's programs, and so needs Linux, not ${process.platform}`);
  const withNetwork = far.some(({ options }) => (options as { network?: string }).network !== "host");
  const wanted = [siteNodejs, apptainer, ...imageTools, ...(withNetwork ? networkTools : [])];
  await packPrograms(wanted, { env: process.env, progress: onProgress, signal });
  return true;
}

/** The value of the key `apptainer`, if the provider runs containers with this host's programs. */
export function apptainerOf(entry: ProviderConfig): string | undefined {
  const { runtime, apptainer: program } = (entry.options ?? {}) as Record<string, unknown>;
  return typeof program === "string" && runtime !== "process" && !isFar(entry) ? program : undefined;
}

/** Whether the provider runs containers in a network of their own. */
export function needsNetworkTools(entry: ProviderConfig): boolean {
  return apptainerOf(entry) !== undefined && (entry.options as { network?: string }).network !== "host";
}

function leavesApptainerToPath(entry: ProviderConfig): boolean {
  return apptainerOf(entry) === "apptainer";
}

/** Installs what containers need, and gives Apptainer to the providers that need it and name none. */
export async function withApptainer(config: Config, search: ApptainerSearch): Promise<Config> {
  await packForSites(config, search);
  if (!config.providers.some(apptainerOf)) return config;
  const path = config.providers.some(leavesApptainerToPath) ? await findApptainer(search) : undefined;
  await installImageTools(search);
  const providers = config.providers.map((entry) =>
    leavesApptainerToPath(entry) ? { ...entry, options: { ...(entry.options as object), apptainer: path } } : entry,
  );
  return { ...config, providers };
}
