import * as resources from "../../../kube/resources.ts";
import type { Pod, Service } from "../../../kube/types.ts";
import type { PodContext, ResolvedContainer } from "../../../provider.ts";
import type { Placement } from "./downward.ts";
import { resolveContainer, type EnvironmentSources, type SourceKind } from "./environment.ts";
import type { ObjectCache, Subscriber } from "./object-cache.ts";

export interface ContextInputs {
  cache: ObjectCache;
  subscriber: Subscriber;
  placement: Placement;
  signal: AbortSignal;
}

function environmentSources({ metadata: { namespace }, spec }: Pod, inputs: ContextInputs): EnvironmentSources {
  const { cache, subscriber } = inputs;
  return {
    async data(kind: SourceKind, name: string): Promise<Map<string, string> | undefined> {
      if (kind === "ConfigMap") {
        const [configMap] = await cache.read(subscriber, resources.configMaps, { namespace, name });
        return configMap && new Map(Object.entries(configMap.data ?? {}));
      }
      const [secret] = await cache.read(subscriber, resources.secrets, { namespace, name });
      const entries = Object.entries(secret?.data ?? {});
      return secret && new Map(entries.map(([key, value]) => [key, Buffer.from(value ?? "", "base64").toString()]));
    },
    async services(): Promise<Service[]> {
      const lists = await Promise.all([
        cache.read(subscriber, resources.services, { namespace: "default", name: "kubernetes" }),
        spec.enableServiceLinks === false ? [] : cache.read(subscriber, resources.services, { namespace }),
      ]);
      return lists.flat();
    },
  };
}

/** The resolvers that a backend gets with a pod. */
export function podContext(pod: Pod, inputs: ContextInputs): PodContext {
  return {
    signal: inputs.signal,
    resolveContainer: (container, { podIPs = inputs.placement.podIPs } = {}): Promise<ResolvedContainer> =>
      resolveContainer(pod, container, environmentSources(pod, inputs), { ...inputs.placement, podIPs }),
  };
}
