import { type Container, inUnits, parseQuantity, type Pod, podRequest } from "../../exports/kube.ts";
import type { GpuVendor } from "../../exports/pods.ts";
import { messageOf, PodRefusedError } from "../../exports/sdk.ts";
import { commonestFirst, dropGpus, fillCount, gpuResources, gpuTypesIn, typeFor, vendorOf } from "./gpu-request.ts";
import { keyPrefix, ownKeys } from "./keys.ts";
import { keepToOneHost, mpiOf } from "./mpi.ts";
import type { SlurmOptions } from "./options.ts";
import type { Partition } from "./partitions.ts";
import { isBare, optionOf, parseFlags, setOption, type SbatchOptions } from "./sbatch-options.ts";
import { gangOf } from "./shared/gang-identity.ts";

export type RequestSettings = Pick<
  SlurmOptions,
  "flags" | "allowedOptions" | "overhead" | "partitions" | "gpuVendor" | "requestMemory"
>;
type Known = readonly Pick<Partition, "name" | "gpus" | "lacksMemory">[];

/** In the order in which they override each other. Annotations for one option come last. */
const flagKeys = ["slurm.hpk.io/flags", "slurm-job.vk.io/flags", `${keyPrefix}flags`];
const vendors = ["nvidia", "amd"] as const;
export const [whole, mebibyte] = [10n ** 9n, 2n ** 20n * 10n ** 9n];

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

/** Those of interLink's that would run a pod's text outside its containers. */
export function ignoredAnnotations({ metadata: { annotations = {} } }: Pod): string[] {
  return Object.keys(annotations).filter((key) =>
    /^slurm-job\.vk\.io\/(pre-exec|singularity-\w+|mpi-flags)$/.test(key),
  );
}

/** The options that a pod's annotations ask for. Refuses the pod for any that it may not have. */
export function annotatedOptions({ metadata: { annotations = {} } }: Pod, settings: RequestSettings): SbatchOptions {
  const single = Object.keys(annotations).filter(
    (key) => key.startsWith(keyPrefix) && ![...flagKeys, ...ownKeys].includes(key),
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

/** The partitions that a job may go to, as one. */
function targetOf(names: string | true | undefined, known: Known): Omit<Known[number], "name"> {
  const named = known.filter(({ name }) => `${names}`.split(",").includes(name));
  return {
    gpus: Object.fromEntries(named.flatMap(({ gpus }) => Object.entries(gpus))),
    lacksMemory: named.some(({ lacksMemory }) => lacksMemory),
  };
}

/** The operator's flags, then the pod's requests, then its annotations. An MPI pod's requests are those of each rank. */
export function jobOptions(pod: Pod, partition: string, settings: RequestSettings, known: Known = []): SbatchOptions {
  const { flags, overhead } = settings;
  const options: SbatchOptions = new Map([...flags, ["partition", partition]]);
  const annotated = annotatedOptions(pod, settings);
  const hasRanks = mpiOf(pod) !== undefined;
  const target = targetOf(annotated.get("partition") ?? partition, known);
  const [cpu, memory] = [podRequest(pod.spec, "cpu"), podRequest(pod.spec, "memory")];
  // Without a request the site's default applies. It is never 0, which would ask for all of a host's memory.
  if (cpu > 0n) setOption(options, "cpus-per-task", `${inUnits(cpu + parseQuantity(overhead.cpu), whole)}`);
  if (memory > 0n && (settings.requestMemory ?? !target.lacksMemory)) {
    const mebibytes = inUnits(memory + parseQuantity(overhead.memory), mebibyte);
    // Slurm has no option for a task's memory, and decides itself how many tasks a host gets.
    const cpus = Number(annotated.get("cpus-per-task") ?? options.get("cpus-per-task")) || 1;
    if (hasRanks) setOption(options, "mem-per-cpu", `${Math.ceil(mebibytes / cpus)}M`);
    else setOption(options, "mem", `${mebibytes}M`);
  }

  const wanted = vendors
    .map((vendor) => ({ vendor, count: inUnits(podRequest(pod.spec, gpuResources[vendor]), whole) }))
    .filter(({ count }) => count > 0);
  const isAnnotated = gpuTypesIn(annotated).length > 0;
  if (isAnnotated || wanted.length > 0) dropGpus(options);
  for (const [name, value] of annotated) setOption(options, name, value);
  if (wanted[0] && isAnnotated) fillCount(options, wanted[0].count);
  else if (wanted[0]) {
    const entries = wanted.map(({ vendor, count }) => {
      const preferred = gpuTypesIn(flags).find((type) => type && suits(type, vendor, target.gpus, settings));
      return [preferred ?? typeFor(vendor, target.gpus, settings), `${count}`].filter(Boolean).join(":");
    });
    if (hasRanks) options.set("gpus-per-task", entries.join(","));
    else options.set("gres", [options.get("gres") ?? [], entries.map((entry) => `gpu:${entry}`)].flat().join(","));
  }
  if (!hasRanks && !gangOf(pod)) keepToOneHost(options, annotated);
  // Slurm takes no number of tasks for granted here.
  const countsTasks = ["ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus"].some((name) => options.has(name));
  if (options.has("gpus-per-task") && !countsTasks)
    options.set("ntasks", `${options.get("nodes") ?? 1}`.replace(/\D.*/, ""));
  return options;
}

/** The operator's flags hold for every partition, and their type only where it may be had. */
function suits(type: string, vendor: GpuVendor, gpus: Partition["gpus"], settings: RequestSettings): boolean {
  const isUnknown = Object.keys(gpus).every((known) => known === "");
  return vendorOf(type, settings) === vendor && (isUnknown || Object.hasOwn(gpus, type));
}

/** Whose GPUs a job with these options will most likely get. */
export function vendorIn(options: SbatchOptions, settings: RequestSettings, known: Known): GpuVendor {
  const [usual = ""] = commonestFirst(targetOf(options.get("partition"), known).gpus);
  return vendorOf(gpuTypesIn(options).find(Boolean) ?? usual, settings);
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
  return requested ?? (!byResource && gpuTypesIn(options).length > 0 ? usual : undefined);
}
