import type { Container, Pod } from "../../exports/kube.ts";
import {
  type JobFact,
  jobMark,
  type PodPlan,
  supervisorSettings,
  supervisorSpec,
  type SupervisorSpec,
} from "../../exports/pods.ts";
import { PodRefusedError, recordedFacts, WaitingError, type PodContext, type PodFacts } from "../../exports/sdk.ts";
import { annotatedOptions, gpusOf, ignoredAnnotations, jobOptions, vendorIn } from "./job-request.ts";
import { jobKeys } from "./keys.ts";
import type { JobServices, MemberPod } from "./member-pod.ts";
import { mpiFor, onHostNetwork } from "./mpi.ts";
import type { KnownPartition } from "./partition-nodes.ts";
import type { PortRivals } from "./port-rivals.ts";
import { toArguments, type SbatchOptions } from "./sbatch-options.ts";
import type { Sharing } from "./shared/sharing.ts";
import { withTimes } from "./time-limit.ts";

export interface Placement {
  partition: KnownPartition;
  /** An annotation may send the job to any of these. */
  partitions: readonly KnownPartition[];
  rivals: PortRivals;
  sharing: Sharing;
  /** Why Slurm cannot be asked now. */
  outage(): string | undefined;
}

/** What HPK's webhook puts in the place of a reference to the pod's address. */
const hpkMarker = ".status.podIP";
const loginArchitecture = process.arch === "arm64" ? "aarch64" : "x86_64";

/** Why no container could start if the job did. It is not submitted then, nor while an image is being pulled. */
function blockedContainers({ containers }: SupervisorSpec): PodFacts["containers"] | undefined {
  const blocked = containers.flatMap(({ name, launch }) => ("blocked" in launch ? { name, ...launch.blocked } : []));
  const isBlocked = ({ name }: { name: string }): boolean => blocked.some((other) => other.name === name);
  const first =
    containers[0]?.kind === "regular" ? containers.filter(({ kind }) => kind === "regular") : containers.slice(0, 1);
  if (!first.every(isBlocked) && !blocked.some(({ reason }) => reason === "ContainerCreating")) return undefined;
  const failing = blocked.filter(({ reason }) => reason !== "ContainerCreating");
  return Object.fromEntries(
    failing.map(({ name, reason, message }) => [name, { state: { waiting: { reason, message } } }]),
  );
}

/** The annotations of a job come after its containers' variables are set, so its supervisor fills those in. */
function jobFactIn(fieldPath: string | undefined): JobFact | undefined {
  return (Object.keys(jobKeys) as JobFact[]).find((fact) => fieldPath === `metadata.annotations['${jobKeys[fact]}']`);
}

async function specOf(
  written: Pod,
  member: MemberPod,
  resolvers: PodContext,
  { context, runtime }: JobServices,
  gpus: (container: Container) => ReturnType<typeof gpusOf>,
): Promise<SupervisorSpec> {
  const { job: jobSpec, spec: previous } = member.supervisor;
  const { podIPMark } = jobSpec;
  const mpi = mpiFor(written, { previous, hasJob: member.allocation.wasTried }, runtime.supports);
  const pod = mpi ? onHostNetwork(written) : written;
  const plan = await runtime.plan(pod, resolvers, previous, podIPMark);
  const podIP = plan.network?.address ?? podIPMark;
  const launch: PodPlan["launch"] = async (container) => {
    const env = container.env?.map(({ name, ...entry }) => {
      const fact = jobFactIn(entry.valueFrom?.fieldRef?.fieldPath);
      if (fact) return { name, value: jobMark(jobSpec, fact) };
      return entry.value === hpkMarker ? { name, value: podIP } : { name, ...entry };
    });
    const planned = await plan.launch({ ...container, env });
    if ("sandbox" in planned && planned.sandbox) planned.sandbox.gpus = gpus(container);
    return planned;
  };
  const settings = { ...supervisorSettings(context.options, podIPMark), runtime: runtime.spec, job: jobSpec };
  const spec = await supervisorSpec(pod, settings, { ...plan, launch }, member.allocation.wasTried);
  return { ...spec, mpi, startedAt: previous?.startedAt ?? Date.now() };
}

function requireUsable({ name, availability, architecture = loginArchitecture }: KnownPartition): void {
  if (availability === "gone") throw new PodRefusedError(`The partition ${name} has gone.`, "PartitionGone");
  if (architecture === loginArchitecture) return;
  const message = `The hosts of ${name} are ${architecture}, and images are pulled for this login node's ${loginArchitecture}.`;
  throw new PodRefusedError(message, "UnsupportedArchitecture");
}

function optionsOf(
  pod: Pod,
  member: MemberPod,
  { context, partition, partitions }: JobServices & Placement,
): SbatchOptions {
  if (!member.allocation.wasTried) requireUsable(partition);
  try {
    return jobOptions(pod, partition.name, context.options, partitions);
  } catch (error) {
    // An annotation that is spoilt later does nothing to a job that exists.
    if (member.allocation.wasTried) return new Map();
    throw error;
  }
}

/** Tells the pod's supervisor, present or future, what the pod should be, and finds it an allocation unless that was tried. */
export async function ensureJob(
  pod: Pod,
  member: MemberPod,
  resolvers: PodContext,
  services: JobServices & Placement,
): Promise<void> {
  const { context, controller, partition, partitions, rivals, sharing } = services;
  const { uid } = pod.metadata;

  await member.attend(recordedFacts(pod).containers);
  if (member.over) return;
  const options = optionsOf(pod, member, services);
  const vendor = vendorIn(options, context.options, partitions);
  const spec = await specOf(pod, member, resolvers, services, (container) => gpusOf(pod, container, options, vendor));
  resolvers.signal.throwIfAborted();
  await member.supervisor.apply(spec);
  member.follow(spec);
  if (member.shared) return sharing.follow(member, pod);
  if (member.allocation.wasTried) rivals.follow(member, options);
  if (member.allocation.id || member.hasExpired) return;
  if (member.allocation.wasTried)
    throw new WaitingError("Slurm has not yet shown whether it took the job.", "SlurmUnreachable");

  const containers = blockedContainers(spec);
  context.report(uid, { containers: containers ?? {} });
  member.requireRelaunchDue();
  for (const [name, { state }] of Object.entries(containers ?? {})) {
    const { reason = "", message } = state.waiting ?? {};
    if (reason.startsWith("CreateContainer")) {
      context.event(uid, { type: "Warning", reason: "Failed", message: `Error: ${message}`, container: name });
    }
  }
  if (containers) return;
  for (const key of ignoredAnnotations(pod))
    context.event(uid, {
      type: "Warning",
      reason: "IgnoredAnnotation",
      message: `The annotation ${key} has no effect.`,
    });
  if (sharing.take({ member, pod, spec, partition, options, annotated: annotatedOptions(pod, context.options) }))
    return;
  const queue = JSON.stringify(["partition", "account", "qos"].map((name) => options.get(name)));
  await controller.submit(queue, resolvers.signal, () => {
    const outage = services.outage();
    if (outage) throw new WaitingError(`The job waits to be submitted: ${outage}`, "SlurmUnreachable");
    return rivals.submit(member, withTimes(options, spec), (all) => member.submit(toArguments(all), resolvers.signal));
  });
}
