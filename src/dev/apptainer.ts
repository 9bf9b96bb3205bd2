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
