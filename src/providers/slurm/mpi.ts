/** Which pods have srun start their first container once for each task, and which may not span hosts. */

import type { Pod } from "../../exports/kube.ts";
import type { MpiType, SupervisorSpec } from "../../exports/pods.ts";
import { type Feature, PodRefusedError } from "../../exports/sdk.ts";
import { gangKey, mpiKey } from "./keys.ts";
import type { SbatchOptions } from "./sbatch-options.ts";
import { gangOf } from "./shared/gang-identity.ts";

const types: readonly MpiType[] = ["pmix", "pmi2"];

function refused(why: string): PodRefusedError {
  return new PodRefusedError(`The annotation ${mpiKey} is refused: ${why}.`, "InvalidMpi");
}

/** Undefined for a pod that has no ranks. */
export function mpiOf({ metadata }: Pod): MpiType | undefined {
  const text = metadata.annotations?.[mpiKey]?.trim();
  const type = types.find((known) => known === text);
  if (text !== undefined && !type) throw refused(`it must be ${types.join(" or ")}`);
  return type;
}

function checkPod(pod: Pod, supports: readonly Feature[]): void {
  const { containers, initContainers = [], shareProcessNamespace } = pod.spec;
  const all = [...initContainers, ...containers];
  if (!supports.includes("hostNetwork"))
    throw refused(`ranks need their hosts' network, and this node has "hostNetwork: false"`);
  if (gangOf(pod))
    throw refused(`an MPI pod has a job of its own, so take it out of its gang with ${gangKey}: "false"`);
  const launcher = /(?:^|\/)(mpirun|mpiexec|orterun|srun)(?:\.\w+)?$/.exec(containers[0]?.command?.[0] ?? "")?.[1];
  if (launcher)
    throw refused(`srun starts each rank, so the command must be the MPI program itself, without ${launcher}`);
  if (containers[0]?.stdin || containers[0]?.tty) throw refused("ranks have no stdin and no tty, so use kubectl exec");
  if (shareProcessNamespace && all.length > 1)
    throw refused("ranks cannot share their processes with other containers, so leave out shareProcessNamespace");
  const moved = all
    .flatMap(({ ports = [] }) => ports)
    .find((one) => one.hostPort && one.hostPort !== one.containerPort);
  if (moved) throw refused(`on the host's network, the hostPort ${moved.hostPort} must be its containerPort`);
}

/** A pod keeps what its `previous` spec says, since its network follows from that. Only one without a job is refused. */
export function mpiFor(
  pod: Pod,
  { previous, hasJob }: { previous: SupervisorSpec | undefined; hasJob: boolean },
  supports: readonly Feature[],
): MpiType | undefined {
  if (hasJob) return previous?.mpi;
  const type = mpiOf(pod);
  if (previous && !previous.mpi !== !type) throw refused("it cannot be added or removed, so make a new pod");
  if (type) checkPod(pod, supports);
  return type;
}

/** A pod that did not itself ask for its host's network still expects the cluster's names. */
export function onHostNetwork(pod: Pod): Pod {
  const { hostNetwork, dnsPolicy = "ClusterFirst" } = pod.spec;
  const policy = !hostNetwork && dnsPolicy === "ClusterFirst" ? "ClusterFirstWithHostNet" : dnsPolicy;
  return { ...pod, spec: { ...pod.spec, hostNetwork: true, dnsPolicy: policy } };
}

/** The option by which a job would have several hosts, as it is written. */
function spanningOption(annotated: SbatchOptions): string | undefined {
  const text = (name: string): string => `${annotated.get(name) ?? ""}`;
  const spans = {
    // A range or a list allows its largest number, and a suffix multiplies.
    nodes: text("nodes")
      .match(/\d+[km]?/gi)
      ?.some((count) => !(Number(count) <= 1)),
    "ntasks-per-node": Number(text("ntasks")) > Number(text("ntasks-per-node") || Infinity),
    // With `--nodes=1`, newer releases choose one host of the list.
    nodelist: !annotated.has("nodes") && /,|\[\d+-/.test(text("nodelist")),
  };
  const [name] = Object.entries(spans).find(([, spanning]) => spanning) ?? [];
  return name && `--${name}=${text(name)}`;
}

/** Any further host would be billed and stay idle. Refuses a pod that asks for one, and keeps Slurm from choosing one. */
export function keepToOneHost(options: SbatchOptions, annotated: SbatchOptions): void {
  const option = spanningOption(annotated);
  if (option) {
    const message =
      `With ${option} the job would have several hosts, and the pod would use only one. To start its first container ` +
      `on all of them, set ${mpiKey} to ${types.join(" or ")}, and leave out mpirun. To have a pod on each, use a Job with ${gangKey}: "true".`;
    throw new PodRefusedError(message, "InvalidSlurmOption");
  }
  if (["ntasks", "gpus"].some((name) => annotated.has(name) && annotated.get(name) !== "1")) options.set("nodes", "1");
}
