import { candidatesOnPath } from "../../../../host/programs.ts";
import type { GpuVendor } from "../../../protocol/pod-folder.ts";
import type { Mount } from "./container-mounts.ts";
import { builtIn } from "./pod-files.ts";
import { stagePath } from "./stage.ts";

const vendors = {
  nvidia: {
    flag: "nv",
    programs: ["nvidia-smi"],
    lists: ["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"],
    settings: ["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"],
  },
  amd: { flag: "rocm", programs: ["rocminfo"], lists: ["ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"], settings: [] },
};

/** Where Apptainer mounts the driver's libraries. */
export const driverLibraries = `${stagePath}/libs`;

export function gpuFlags(vendor: GpuVendor | undefined): string[] {
  // A site's apptainer.conf may give every container the GPUs.
  return Object.entries(vendors).map(([name, { flag }]) => (name === vendor ? `--${flag}` : `--no-${flag}`));
}

/** The driver's tools. Apptainer makes no mount points for them in a root that is writable. */
export function gpuPrograms(vendor: GpuVendor | undefined): Mount[] {
  return (vendor ? vendors[vendor].programs : []).flatMap((name) => {
    const [path] = candidatesOnPath(name, process.env);
    return path ? { ...builtIn(path, `/usr/bin/${name}`), readOnly: true } : [];
  });
}

/**
 * Adds the driver's libraries, and the variables by which the scheduler says which devices are the job's. Of those, a
 * pod that shares its job gets the ones at its `places`.
 */
export function addGpuVariables(vendor: GpuVendor, env: Map<string, string>, places?: readonly number[]): void {
  const { lists, settings } = vendors[vendor];
  env.set("LD_LIBRARY_PATH", [env.get("LD_LIBRARY_PATH"), driverLibraries].filter(Boolean).join(":"));
  for (const name of [...lists, ...settings]) {
    const value = process.env[name];
    if (value !== undefined) env.set(name, value);
  }
  if (!places) return;
  const [deciding = "", ...others] = lists;
  const ofJob = process.env[deciding]?.split(",");
  env.set(deciding, places.map((place) => (ofJob ? ofJob[place] : place)).join(","));
  // OpenCL would count among the devices that are left.
  for (const name of others) env.delete(name);
}
