import type { SupervisorSpec } from "./pod-folder.ts";

/** The ports that a pod declares on its host's network, such as `29500/TCP`. */
export function portsOnHost({ network, containers }: Pick<SupervisorSpec, "network" | "containers">): string[] {
  const lasting = network ? [] : containers.filter(({ kind }) => kind === "regular" || kind === "sidecar");
  const declared = lasting.flatMap(({ ports = [] }) => ports);
  return [...new Set(declared.map(({ containerPort, protocol = "TCP" }) => `${containerPort}/${protocol}`))].sort();
}
