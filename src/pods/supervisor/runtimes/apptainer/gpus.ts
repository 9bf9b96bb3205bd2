import { candidatesOnPath } from "../../../../host/programs.ts";
import type { GpuVendor } from "../../../protocol/pod-folder.ts";
import type { Mount } from "./container-mounts.ts";
import { builtIn } from "./pod-files.ts";
import { stagePath } from "./stage.ts";

const vendors = {
  nvidia: {
    flag: "nv",
    programs: ["nvidia-smi"],
    variables: ["CUDA_VISIBLE_DEVICES", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "GPU_DEVICE_ORDINAL"],
  },
  amd: { flag: "rocm", programs: ["rocminfo"], variables: ["ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"] },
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

/** Adds the driver's libraries, and the variables by which the scheduler says which devices are the job's. */
export function addGpuVariables(vendor: GpuVendor, env: Map<string, string>): void {
  env.set("LD_LIBRARY_PATH", [env.get("LD_LIBRARY_PATH"), driverLibraries].filter(Boolean).join(":"));
  for (const name of vendors[vendor].variables) {
    const value = process.env[name];
    if (value !== undefined) env.set(name, value);
  }
}
