import type { Container, Pod } from "../../kube/types.ts";
import { PodRefusedError, type Feature, type ResolvedContainer } from "../../provider.ts";
import type { Launch } from "../../supervised/supervisor-spec.ts";

/** A host process has the host's network and namespaces whether it asks or not; choosing this runtime allows them. */
export const processFeatures: readonly Feature[] = [
  "restarts",
  "initContainers",
  "ephemeralContainers",
  "probes",
  "hooks",
  "activeDeadline",
  "stdin",
  "hostNetwork",
  "hostNamespaces",
  "shareProcessNamespace",
];

/** Throws for a container that cannot be a host process, whatever its environment. */
export function admitProcess({ spec }: Pod, { name, command, args, securityContext }: Container): void {
  if (!command?.length && !args?.length) {
    const message = `Container ${name} needs a command: this node runs host processes and ignores the image.`;
    throw new PodRefusedError(message, "CommandRequired");
  }
  const { runAsNonRoot, runAsUser } = { ...spec.securityContext, ...securityContext };
  if ((runAsNonRoot || runAsUser) && process.getuid?.() === 0) {
    const field = runAsUser ? "runAsUser" : "runAsNonRoot";
    const message = `securityContext.${field} of container ${name} cannot be honoured: this node runs every process as root.`;
    throw new PodRefusedError(message, "UnsupportedFeature");
  }
}

/** With no image there is no entry point, so `args` alone are the command. */
export function processLaunch(
  { image, workingDir }: Container,
  { command = [], args = [], env }: ResolvedContainer,
): Launch {
  return { argv: [...command, ...args], env, workingDir, imageID: `process://${image}` };
}
