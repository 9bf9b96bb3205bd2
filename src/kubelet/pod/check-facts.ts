import { isLabelKey } from "../../kube/api/names.ts";
import { allContainers } from "../../kube/api/pods.ts";
import type { ContainerState, PodSpec } from "../../kube/api/types.ts";
import type { PodFacts } from "../../sdk/provider.ts";

function stateMistake(state: ContainerState | undefined): string | undefined {
  if (!(state?.waiting ?? state?.running ?? state?.terminated)) return " must have waiting, running or terminated";
  const { startedAt, finishedAt } = { ...state.running, ...state.terminated };
  if ([startedAt, finishedAt].some((time) => time && Number.isNaN(Date.parse(time))))
    return " must have times in RFC 3339";
  return state.terminated && !Number.isInteger(state.terminated.exitCode)
    ? ".terminated.exitCode must be an integer"
    : undefined;
}

/** Names the first mistake that a provider written without types is likely to make in a report. */
export function mistakeIn(facts: PodFacts | undefined, spec: PodSpec): string | undefined {
  if (typeof facts?.containers !== "object" || facts.containers === null) return "containers is missing";
  if (facts.podIPs !== undefined && !Array.isArray(facts.podIPs)) return "podIPs must be a list";
  for (const [key, value] of Object.entries(facts.annotations ?? {})) {
    if (!isLabelKey(key) || typeof value !== "string") return `annotations.${key} needs a valid key, and text`;
  }
  const names = allContainers(spec).map(({ name }) => name);
  for (const [name, container] of Object.entries(facts.containers)) {
    if (!names.includes(name)) return `the pod has no container ${name}`;
    const state = stateMistake(container?.state);
    if (state) return `containers.${name}.state${state}`;
    const lastState = container.lastState?.terminated && stateMistake(container.lastState);
    if (lastState) return `containers.${name}.lastState${lastState}`;
    if (!Number.isInteger(container.restartCount ?? 0)) return `containers.${name}.restartCount must be an integer`;
  }
  return undefined;
}
