import { isDeepStrictEqual } from "node:util";
import type { SupervisorStatus } from "../../pods/protocol/pod-folder.ts";
import type { PodFacts } from "../../sdk/provider.ts";

export function containerFacts({ containers }: SupervisorStatus): PodFacts["containers"] {
  return Object.fromEntries(Object.entries(containers).map(([name, { facts }]) => [name, facts]));
}

/** The containers that have begun to wait for a restart, or for another try at starting, between two statuses. */
export function backingOff(before: SupervisorStatus | undefined, after: SupervisorStatus): string[] {
  return Object.entries(after.containers).flatMap(([name, { facts }]) =>
    ["CrashLoopBackOff", "CreateContainerError"].includes(facts.state.waiting?.reason ?? "") &&
    !isDeepStrictEqual(facts, before?.containers[name]?.facts)
      ? name
      : [],
  );
}
