import * as resources from "../../../kube/api/resources.ts";
import type { Pod, Secret, Service } from "../../../kube/api/types.ts";
import { WaitingError, type PodContext } from "../../../sdk/provider.ts";
import type { Placement } from "./downward.ts";
import { resolveContainer, type EnvironmentSources, type SourceKind } from "./environment.ts";
import type { SourceReader } from "./pod-sources.ts";
import type { VolumeInputs } from "./projection.ts";
import { resolveVolume } from "./volume.ts";

export interface ContextInputs {
  reader: SourceReader;
  placement: Placement;
  /** Undefined while the node waits for them. */
  podCIDRs?: readonly string[];
  takeAlone?: VolumeInputs["takeAlone"];
  signal: AbortSignal;
}

function environmentSources({ metadata: { namespace }, spec }: Pod, reader: SourceReader): EnvironmentSources {
  return {
    async data(kind: SourceKind, name: string): Promise<Map<string, string> | undefined> {
      if (kind === "ConfigMap") {
        const [configMap] = await reader.read(resources.configMaps, { namespace, name });
        return configMap && new Map(Object.entries(configMap.data ?? {}));
      }
      const [secret] = await reader.read(resources.secrets, { namespace, name });
      const entries = Object.entries(secret?.data ?? {});
      return secret && new Map(entries.map(([key, value]) => [key, Buffer.from(value ?? "", "base64").toString()]));
    },
    async services(): Promise<Service[]> {
      const lists = await Promise.all([
        reader.read(resources.services, { namespace: "default", name: "kubernetes" }),
        spec.enableServiceLinks === false ? [] : reader.read(resources.services, { namespace }),
      ]);
      return lists.flat();
    },
  };
}

async function pullSecrets({ metadata: { namespace }, spec }: Pod, reader: SourceReader): Promise<Secret[]> {
  const names = (spec.imagePullSecrets ?? []).flatMap(({ name }) => name || []);
  return (await Promise.all(names.map((name) => reader.read(resources.secrets, { namespace, name })))).flat();
}

/** The resolvers that a backend gets with a pod. */
export function podContext(pod: Pod, { reader, placement, podCIDRs, takeAlone, signal }: ContextInputs): PodContext {
  return {
    signal,
    resolveContainer: (container, { podIPs = placement.podIPs, apiServer } = {}) =>
      resolveContainer(pod, container, environmentSources(pod, reader), { ...placement, podIPs }, apiServer),
    resolveVolume: (volume, { previous } = {}) =>
      resolveVolume(volume, { pod, reader, placement, takeAlone, previous }),
    resolvePodCIDRs(): readonly string[] {
      if (!podCIDRs) throw new WaitingError("The node has no podCIDR yet.", "NetworkNotReady");
      return podCIDRs;
    },
    resolvePullSecrets: () => pullSecrets(pod, reader),
  };
}
