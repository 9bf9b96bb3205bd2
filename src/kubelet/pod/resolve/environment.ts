import { expand, ExpansionError, maxExpandedLength } from "../../../kube/api/expansion.ts";
import type { Container, EnvVar, Pod, Service } from "../../../kube/api/types.ts";
import { PodRefusedError, WaitingError, type ResolvedContainer } from "../../../sdk/provider.ts";
import { fieldValue, resourceValue, type Placement } from "./downward.ts";
import { serviceVariables, type Address } from "./service-variables.ts";
import { resolveMount } from "./sub-path.ts";

export type SourceKind = "ConfigMap" | "Secret";

/** The objects of the pod's namespace. `data` gives undefined for one that does not exist, and throws when unsure. */
export interface EnvironmentSources {
  data(kind: SourceKind, name: string): Promise<ReadonlyMap<string, string> | undefined>;
  services(): Promise<Service[]>;
}

const configError = "CreateContainerConfigError";

async function sourceData(
  sources: EnvironmentSources,
  kind: SourceKind,
  { name = "", optional }: { name?: string; optional?: boolean },
): Promise<ReadonlyMap<string, string>> {
  const data = await sources.data(kind, name);
  if (!data && !optional) throw new WaitingError(`${kind.toLowerCase()} "${name}" not found`, configError);
  return data ?? new Map();
}

/** Undefined for an optional reference to something missing, which leaves the variable as it was. */
async function referencedValue(
  pod: Pod,
  container: Container,
  { name, valueFrom = {} }: EnvVar,
  { sources, placement }: { sources: EnvironmentSources; placement: Placement },
): Promise<string | undefined> {
  const { fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef } = valueFrom;
  if (fieldRef) return fieldValue(pod, fieldRef.fieldPath, placement);
  if (resourceFieldRef) {
    const containerName = resourceFieldRef.containerName || container.name;
    return resourceValue(pod, { ...resourceFieldRef, containerName }, placement);
  }
  const ref = configMapKeyRef ?? secretKeyRef;
  if (!ref) throw new PodRefusedError(`The source of the variable ${name} is of a kind not supported.`, configError);
  const kind = configMapKeyRef ? "ConfigMap" : "Secret";
  const value = (await sourceData(sources, kind, ref)).get(ref.key);
  if (value === undefined && !ref.optional) {
    throw new WaitingError(
      `couldn't find key ${ref.key} in ${kind} ${pod.metadata.namespace}/${ref.name}`,
      configError,
    );
  }
  return value;
}

/** `envFrom` first, then `env`, where `$(VAR)` sees what came before; Service variables take the names still free. */
async function resolve(
  pod: Pod,
  container: Container,
  sources: EnvironmentSources,
  placement: Placement,
  apiServer?: Address,
): Promise<ResolvedContainer> {
  const services = serviceVariables(await sources.services(), apiServer);
  const env = new Map<string, string>();
  let total = 0;
  const counted = (text: string): string => {
    if ((total += text.length) > maxExpandedLength) throw new ExpansionError();
    return text;
  };
  const expanded = (text: string): string => expand(text, (name) => env.get(name) ?? services.get(name));

  for (const { prefix = "", configMapRef, secretRef } of container.envFrom ?? []) {
    const data = await sourceData(sources, configMapRef ? "ConfigMap" : "Secret", configMapRef ?? secretRef ?? {});
    for (const [key, value] of data) env.set(prefix + key, counted(value));
  }
  for (const variable of container.env ?? []) {
    const value = variable.valueFrom
      ? await referencedValue(pod, container, variable, { sources, placement })
      : expanded(variable.value ?? "");
    if (value !== undefined) env.set(variable.name, counted(value));
  }
  for (const [name, value] of services) if (!env.has(name)) env.set(name, value);

  return {
    env: Array.from(env, ([name, value]) => ({ name, value })),
    command: container.command?.map((text) => counted(expanded(text))),
    args: container.args?.map((text) => counted(expanded(text))),
    volumeMounts: (container.volumeMounts ?? []).map((mount) => resolveMount(mount, env)),
  };
}

export function resolveContainer(...inputs: Parameters<typeof resolve>): Promise<ResolvedContainer> {
  return resolve(...inputs).catch((error: unknown) => {
    throw error instanceof ExpansionError ? new PodRefusedError(error.message, configError) : error;
  });
}
