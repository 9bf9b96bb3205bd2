import { hostname } from "node:os";
import { readIfExists } from "../../host/files.ts";
import type { ContainerSpec, SupervisorSpec } from "../protocol/pod-folder.ts";

/** A pod on the host's network goes by this host's name and knows its names, which farlet's host may not. */
export function withHostNames(spec: SupervisorSpec): SupervisorSpec {
  if (!spec.hostNames) return spec;
  const name = hostname();
  const hosts = `# Kubernetes-managed hosts file (host network).\n${readIfExists("/etc/hosts") ?? ""}${spec.hostNames.aliases}`;
  const renamed = ({ launch, ...container }: ContainerSpec): ContainerSpec => {
    if ("blocked" in launch) return { ...container, launch };
    const env = launch.env.map((one) =>
      one.name === "HOSTNAME" && one.value === spec.hostname ? { ...one, value: name } : one,
    );
    return { ...container, launch: { ...launch, env } };
  };
  return {
    ...spec,
    hostname: name,
    etc: spec.etc && { ...spec.etc, hosts, hostname: `${name}\n` },
    containers: spec.containers.map(renamed),
  };
}
