import { isSidecar } from "../kube/pods.ts";
import type { Container, Pod } from "../kube/types.ts";
import type { ContainerSpec, SupervisorSpec } from "../supervisor/protocol/pod-folder.ts";

export type SupervisorSettings = Pick<SupervisorSpec, "runtime" | "podIP" | "restartBackoff" | "logs">;

export function hostnameOf({ metadata, spec }: Pod): string {
  return spec.hostnameOverride ?? (spec.hostname ?? metadata.name).slice(0, 63).replace(/[-.]+$/, "");
}

function containerSpec(
  container: Container,
  kind: ContainerSpec["kind"],
  launch: ContainerSpec["launch"],
): ContainerSpec {
  const { name, image = "", lifecycle, ports, stdin, stdinOnce } = container;
  const probes = {
    startup: container.startupProbe,
    liveness: container.livenessProbe,
    readiness: container.readinessProbe,
  };
  return { name, kind, image, launch, probes, lifecycle, ports, stdin, stdinOnce };
}

/** All that a supervisor needs to run the pod alone. */
export function supervisorSpec(
  pod: Pod,
  settings: SupervisorSettings,
  launchOf: (container: Container) => ContainerSpec["launch"],
): SupervisorSpec {
  const {
    metadata: { uid, namespace, name },
    spec,
  } = pod;
  return {
    version: 1,
    workload: { uid, namespace, name },
    ...settings,
    hostname: hostnameOf(pod),
    restartPolicy: spec.restartPolicy ?? "Always",
    terminationGracePeriodSeconds: spec.terminationGracePeriodSeconds ?? 30,
    activeDeadlineSeconds: spec.activeDeadlineSeconds,
    containers: [
      ...(spec.initContainers ?? []).map((c) => containerSpec(c, isSidecar(c) ? "sidecar" : "init", launchOf(c))),
      ...spec.containers.map((c) => containerSpec(c, "regular", launchOf(c))),
      ...(spec.ephemeralContainers ?? []).map((c) => containerSpec(c, "ephemeral", launchOf(c))),
    ],
  };
}
export type { Launch } from "../supervisor/protocol/pod-folder.ts";
