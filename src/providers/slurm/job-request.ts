import { type Container, inUnits, parseQuantity, type Pod, podRequest } from "../../exports/kube.ts";
import type { GpuVendor } from "../../exports/pods.ts";
import { messageOf, PodRefusedError } from "../../exports/sdk.ts";
import { jobIdKey, hostKey, keyPrefix } from "./keys.ts";
import type { SlurmOptions } from "./options.ts";
import { isBare, optionOf, parseFlags, setOption, type SbatchOptions } from "./sbatch-options.ts";

export type RequestSettings = Pick<SlurmOptions, "flags" | "allowedOptions" | "overhead" | "partitions">;

/** In the order in which they override each other. Annotations for one option come last. */
const flagKeys = ["slurm.hpk.io/flags", "slurm-job.vk.io/flags", `${keyPrefix}flags`];
export const gpuResources = { nvidia: "nvidia.com/gpu", amd: "amd.com/gpu" } as const;
const vendors = ["nvidia", "amd"] as const;
const [whole, mebibyte] = [10n ** 9n, 2n ** 20n * 10n ** 9n];

function checkAllowed(name: string, value: string | true, { allowedOptions, partitions }: RequestSettings): void {
  if (!allowedOptions.includes(name))
    throw new Error(`--${name} is not among this node's allowedOptions (${allowedOptions.join(", ")})`);
  if (value === true) return;
  // sbatch would read a list of hosts from a file of that name, and show its content in the error.
  if (name !== "comment" && name !== "begin" && name !== "deadline" && value.includes("/"))
    throw new Error(`--${name} may not hold a "/"`);
  if (value === "help" && name !== "comment") throw new Error(`--${name}=help submits no job`);
  const foreign =
    name === "partition" ? value.split(",").find((one) => partitions?.includes(one) === false) : undefined;
  if (foreign !== undefined) throw new Error(`${JSON.stringify(foreign)} is not among this provider's partitions`);
}

/** The options that a pod's annotations ask for. Refuses the pod for any that it may not have. */
function annotatedOptions({ metadata: { annotations = {} } }: Pod, settings: RequestSettings): SbatchOptions {
  const single = Object.keys(annotations).filter(
    (key) => key.startsWith(keyPrefix) && ![...flagKeys, jobIdKey, hostKey].includes(key),
  );
  const options: SbatchOptions = new Map();
  for (const key of [...flagKeys, ...single.sort()]) {
    const text = annotations[key];
    if (text === undefined || (text.trim() === "false" && isBare(key.slice(keyPrefix.length)))) continue;
    try {
      const given = flagKeys.includes(key) ? parseFlags(text) : [optionOf(key.slice(keyPrefix.length), text.trim())];
      for (const [name, value] of given) {
        checkAllowed(name, value, settings);
        setOption(options, name, value);
      }
    } catch (error) {
      throw new PodRefusedError(`The annotation ${key} is refused: ${messageOf(error)}.`, "InvalidSlurmOption");
    }
  }
  return options;
}

function namesGpus(options: SbatchOptions): boolean {
  return options.has("gpus") || options.has("gpus-per-node") || /(^|,)(gres[:/])?gpu\b/.test(`${options.get("gres")}`);
}

/** The operator's flags, then the pod's requests, then its annotations. */
export function jobOptions(pod: Pod, partition: string, settings: RequestSettings): SbatchOptions {
  const { flags, overhead } = settings;
  const options: SbatchOptions = new Map([...flags, ["partition", partition]]);
  const [cpu, memory] = [podRequest(pod.spec, "cpu"), podRequest(pod.spec, "memory")];
  // Without a request the site's default applies. It is never 0, which would ask for all of a host's memory.
  if (cpu > 0n) setOption(options, "cpus-per-task", `${inUnits(cpu + parseQuantity(overhead.cpu), whole)}`);
  if (memory > 0n) setOption(options, "mem", `${inUnits(memory + parseQuantity(overhead.memory), mebibyte)}M`);
  const annotated = annotatedOptions(pod, settings);
  for (const [name, value] of annotated) setOption(options, name, value);

  const gpus = vendors.reduce((sum, vendor) => sum + podRequest(pod.spec, gpuResources[vendor]), 0n);
  if (gpus > 0n && !namesGpus(annotated)) {
    const others = `${options.get("gres") ?? ""}`.split(",").filter((gres) => gres !== "" && !/^gpu\b/.test(gres));
    options.set("gres", [...others, `gpu:${inUnits(gpus, whole)}`].join(","));
  }
  return options;
}

/** Whose GPUs a container gets. Those that only an annotation asks for go to every container. */
export function gpusOf(
  pod: Pod,
  container: Container,
  options: SbatchOptions,
  usual: GpuVendor,
): GpuVendor | undefined {
  const requested = vendors.find(
    (vendor) => parseQuantity(container.resources?.limits?.[gpuResources[vendor]] ?? "0") > 0n,
  );
  const byResource = vendors.some((vendor) => podRequest(pod.spec, gpuResources[vendor]) > 0n);
  return requested ?? (!byResource && namesGpus(options) ? usual : undefined);
}
