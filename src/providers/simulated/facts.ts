import { allContainers, isSidecar, type PodSpec } from "../../exports/kube.ts";
import type { ContainerFacts } from "../../exports/sdk.ts";

export type Containers = Record<string, ContainerFacts>;

function ended({ state, ...facts }: ContainerFacts, now: string): ContainerFacts {
  const terminated = {
    exitCode: 0,
    startedAt: state.running?.startedAt,
    finishedAt: now,
    containerID: facts.containerID,
  };
  return { ...facts, state: state.running ? { terminated } : state };
}

/** Init containers have completed and all others run. A container whose image has changed is started again, and a resize takes effect at once. */
export function runningContainers(uid: string, spec: PodSpec, before: Containers, now: string): Containers {
  const containers: Containers = {};
  for (const container of allContainers(spec)) {
    const { name, image, resources } = container;
    const completes = spec.initContainers?.includes(container) && !isSidecar(container);
    const earlier = Object.hasOwn(before, name) ? before[name] : undefined;
    if (earlier && (completes || earlier.image === image)) {
      containers[name] = { ...earlier, resources };
      continue;
    }
    const restartCount = earlier ? (earlier.restartCount ?? 0) + 1 : 0;
    const facts: ContainerFacts = {
      state: { running: { startedAt: now } },
      lastState: earlier && ended(earlier, now).state,
      restartCount,
      image,
      resources,
      imageID: `simulated://${image}`,
      containerID: `simulated://${uid}-${name}-${restartCount}`,
    };
    containers[name] = completes ? ended(facts, now) : facts;
  }
  return containers;
}

export function stoppedContainers(containers: Containers, now: string): Containers {
  return Object.fromEntries(Object.entries(containers).map(([name, facts]) => [name, ended(facts, now)]));
}
