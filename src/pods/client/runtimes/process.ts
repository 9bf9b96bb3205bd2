import type { Container, Pod } from "../../../kube/api/types.ts";
import { PodRefusedError, type Feature } from "../../../sdk/provider.ts";
import type { Launch } from "../../protocol/pod-folder.ts";
import { supervisorFeatures, type RuntimePlanner } from "./planner.ts";
import { stopSignalOf } from "./stop-signal.ts";

/** A host process has the host's namespaces whether it asks or not; choosing this runtime allows them. */
export const processFeatures: readonly Feature[] = [
  ...supervisorFeatures,
  "hostNamespaces",
  "shareProcessNamespace",
  "debugTarget",
];

/** Throws for a container that cannot be a host process, whatever its environment. */
function admit({ spec }: Pod, { name, command, args, securityContext }: Container, uid: number | undefined): void {
  if (!command?.length && !args?.length) {
    const message = `Container ${name} needs a command: this node runs host processes and ignores the image.`;
    throw new PodRefusedError(message, "CommandRequired");
  }
  const { runAsNonRoot, runAsUser } = { ...spec.securityContext, ...securityContext };
  if ((runAsNonRoot || runAsUser) && uid === 0) {
    const field = runAsUser ? "runAsUser" : "runAsNonRoot";
    const message = `securityContext.${field} of container ${name} cannot be honoured: this node runs every process as root.`;
    throw new PodRefusedError(message, "UnsupportedFeature");
  }
}

/** `uid` is that of the account which runs them. */
export function processPlanner(path: string, uid: number | undefined): RuntimePlanner {
  return {
    spec: { type: "process", path },
    supports: processFeatures,
    plan: async (pod, resolvers) => ({
      async launch(container): Promise<Launch> {
        admit(pod, container, uid);
        const { command = [], args = [], env } = await resolvers.resolveContainer(container);
        // With no image there is no entry point, so `args` alone are the command.
        return {
          argv: [...command, ...args],
          env,
          workingDir: container.workingDir,
          stopSignal: stopSignalOf(container),
          imageID: `process://${container.image}`,
        };
      },
    }),
  };
}
