import type { Probes } from "../../exports/host.ts";
import type { Container, Probe } from "../../exports/kube.ts";

const kinds = ["startup", "liveness", "readiness"] as const;

function flawOf({ exec, httpGet, tcpSocket }: Probe): [field: string, why: string] | undefined {
  if (exec) return ["exec", "a module has no container to run a command in. Use httpGet, tcpSocket or grpc"];
  if (!(httpGet ?? tcpSocket)?.host) return undefined;
  return [`${httpGet ? "httpGet" : "tcpSocket"}.host`, "a module is probed at its base's address"];
}

/** Each probe that no base can run, by its field. */
export function flawedProbes(containers: readonly Container[]): [field: string, why: string][] {
  return containers.flatMap((container, index) =>
    kinds.flatMap((kind): [string, string][] => {
      const [field, why] = flawOf(container[`${kind}Probe`] ?? {}) ?? [];
      return why ? [[`spec.containers[${index}].${kind}Probe.${field}`, why]] : [];
    }),
  );
}

/** Those that a base can run, and the ports that they may name. Nothing if there are none. */
export function probesOf(container: Container): { probes?: Probes; ports?: Container["ports"] } {
  const probes = kinds.flatMap((kind) => {
    const probe = container[`${kind}Probe`];
    return probe && !flawOf(probe) ? [[kind, probe] as const] : [];
  });
  return probes.length > 0 ? { probes: Object.fromEntries(probes), ports: container.ports } : {};
}
