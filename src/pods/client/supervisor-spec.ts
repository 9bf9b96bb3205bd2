import { expand } from "../../kube/api/expansion.ts";
import { isSidecar } from "../../kube/api/pods.ts";
import { isNetworkSysctl, sysctlPath } from "../../kube/api/sysctls.ts";
import type { Container, Pod, Probe } from "../../kube/api/types.ts";
import { PodRefusedError, WaitingError } from "../../sdk/provider.ts";
import type { ContainerSpec, SupervisorSpec } from "../protocol/pod-folder.ts";
import { storageLimits } from "./eviction/limits.ts";
import { aliasesOf, hostnameOf } from "./runtimes/network-files.ts";
import type { PodPlan } from "./runtimes/planner.ts";

export type SupervisorSettings = Pick<SupervisorSpec, "podIP" | "restartBackoff" | "logs">;

/** As on a kubelet, `$(NAME)` in a probe sees only the values that are written in `env`, as they are written. */
function expandProbe(probe: Probe | undefined, { env = [] }: Container): Probe | undefined {
  if (!probe?.exec) return probe;
  const values = new Map(env.map(({ name, value = "" }) => [name, value]));
  return { ...probe, exec: { command: probe.exec.command?.map((text) => expand(text, (name) => values.get(name))) } };
}

/** Without a network of its own, the network's would be the host's. */
function sysctlsOf({ spec }: Pod, { network }: PodPlan): SupervisorSpec["sysctls"] {
  const own = spec.securityContext?.sysctls?.filter(({ name }) => network || !isNetworkSysctl(name));
  return own && Object.fromEntries(own.map(({ name, value }) => [sysctlPath(name), value]));
}

function fsGroupOf({ spec }: Pod): SupervisorSpec["fsGroup"] {
  const { fsGroup: gid, fsGroupChangePolicy } = spec.securityContext ?? {};
  return gid === undefined ? undefined : { gid, onRootMismatch: fsGroupChangePolicy === "OnRootMismatch" };
}

/**
 * All that a supervisor needs to run the pod alone. What holds back one container leaves the others to run, but a pod
 * that has not `begun` can still be refused whole.
 */
export async function supervisorSpec(
  pod: Pod,
  settings: SupervisorSettings & Pick<SupervisorSpec, "runtime" | "job">,
  plan: PodPlan,
  begun: boolean,
): Promise<SupervisorSpec> {
  const { metadata, spec } = pod;

  async function containerSpec(container: Container, kind: ContainerSpec["kind"]): Promise<ContainerSpec> {
    const launch = await plan.launch(container).catch((error: unknown) => {
      if (!(error instanceof WaitingError || (begun && error instanceof PodRefusedError))) throw error;
      return { blocked: { reason: error.reason, message: error.message } };
    });
    const { name, image = "", lifecycle, ports, stdin, stdinOnce, tty } = container;
    const probes = {
      startup: expandProbe(container.startupProbe, container),
      liveness: expandProbe(container.livenessProbe, container),
      readiness: expandProbe(container.readinessProbe, container),
    };
    return {
      name,
      kind,
      image,
      launch,
      probes,
      lifecycle,
      ports,
      stdin,
      stdinOnce,
      tty,
      resources: container.resources,
      resizePolicy: container.resizePolicy,
      restartPolicy: container.restartPolicy,
      restartPolicyRules: container.restartPolicyRules,
      terminationMessagePath: container.terminationMessagePath,
      terminationMessagePolicy: container.terminationMessagePolicy,
      target: container.targetContainerName,
    };
  }

  return {
    version: 1,
    workload: { uid: metadata.uid, namespace: metadata.namespace, name: metadata.name },
    ...settings,
    podIP: plan.network?.address ?? settings.podIP,
    network: plan.network,
    resolver: plan.resolver,
    clusterNames: plan.clusterNames,
    apiRoute: plan.apiRoute,
    hostname: hostnameOf(pod),
    hostNames: spec.hostNetwork ? { aliases: aliasesOf(pod) } : undefined,
    readsLayers: plan.readsLayers,
    fsGroup: fsGroupOf(pod),
    shareProcessNamespace: spec.shareProcessNamespace,
    sysctls: sysctlsOf(pod, plan),
    restartPolicy: spec.restartPolicy ?? "Always",
    terminationGracePeriodSeconds: spec.terminationGracePeriodSeconds ?? 30,
    activeDeadlineSeconds: spec.activeDeadlineSeconds,
    storageLimits: storageLimits(spec),
    volumes: plan.volumes,
    awaitsVolumes: plan.awaitsVolumes,
    etc: plan.etc,
    containers: await Promise.all([
      ...(spec.initContainers ?? []).map((container) =>
        containerSpec(container, isSidecar(container) ? "sidecar" : "init"),
      ),
      ...spec.containers.map((container) => containerSpec(container, "regular")),
      ...(spec.ephemeralContainers ?? []).map((container) => containerSpec(container, "ephemeral")),
    ]),
  };
}
