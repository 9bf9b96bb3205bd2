import { timestamp } from "../../../kube/api/time.ts";
import type { Container, ContainerState, ContainerStatus } from "../../../kube/api/types.ts";
import type { Cause, ContainerFacts, PodFacts } from "../../../sdk/provider.ts";

export interface ContainerInputs {
  facts: ContainerFacts | undefined;
  stored: ContainerStatus | undefined;
  /** Why a container without facts waits. */
  waiting: Partial<Cause>;
  /** An init container that is no sidecar is ready once it has completed. */
  runsToCompletion: boolean;
  /** Nothing of the pod runs or will run again. */
  stopped: boolean;
  /** The pod was deleted when this container was next to start. */
  abandoned: boolean;
  now: string;
}

function inSeconds(time: string | undefined): string | undefined {
  const ms = Date.parse(time ?? "");
  return Number.isNaN(ms) ? undefined : timestamp(ms);
}

/** Gives exactly one state, which the API server does not insist on, with the times that it would store. */
function normalize(state: ContainerState, stored: ContainerState | undefined, now: string): ContainerState {
  const { terminated, running, waiting } = state;
  if (terminated) {
    const { exitCode, reason = exitCode === 0 ? "Completed" : "Error" } = terminated;
    const startedAt = inSeconds(terminated.startedAt) ?? stored?.terminated?.startedAt ?? stored?.running?.startedAt;
    const finishedAt = inSeconds(terminated.finishedAt) ?? stored?.terminated?.finishedAt ?? now;
    return { terminated: { ...terminated, reason, startedAt, finishedAt } };
  }
  if (running) return { running: { startedAt: inSeconds(running.startedAt) ?? stored?.running?.startedAt ?? now } };
  return { waiting: waiting ?? {} };
}

/** What stands for the end of a container that its backend did not see end. It never reads as a success. */
const unknownEnd: ContainerState = {
  terminated: {
    exitCode: 137,
    reason: "ContainerStatusUnknown",
    message: "The container could not be located when the pod was terminated",
  },
};

/** The facts of a workload that is gone and will be started again. */
export function afterLoss({ containers, ...rest }: PodFacts): PodFacts {
  const lost = { state: { waiting: { reason: "ContainerCreating" } }, lastState: unknownEnd };
  const entries = Object.entries(containers).map(
    ([name, facts]) => [name, facts.state.running ? { ...facts, ...lost } : facts] as const,
  );
  return { ...rest, containers: Object.fromEntries(entries) };
}

function settle(facts: ContainerFacts, { stored, abandoned }: ContainerInputs): ContainerFacts {
  if (facts.state.running) return { ...facts, state: unknownEnd };
  if (facts.state.terminated) return facts;
  if (!facts.lastState?.terminated) return abandoned ? { ...facts, state: unknownEnd } : facts;
  // It will not be restarted after all, so its last end is its state.
  return { ...facts, state: facts.lastState, lastState: stored?.state?.terminated ? stored.lastState : undefined };
}

/** What the container was started with. A later change of its resources takes effect with its next start. */
function grantOf({ resources = {} }: Container, { facts, stored }: ContainerInputs): Partial<ContainerStatus> {
  const sameRun = stored?.resources && (facts?.restartCount ?? 0) === stored.restartCount;
  const granted = facts?.resources ?? (sameRun ? stored.resources : resources);
  return { resources: granted, allocatedResources: granted?.requests };
}

function mountsOf({ volumeMounts }: Container): ContainerStatus["volumeMounts"] {
  return volumeMounts?.map(({ name, mountPath, readOnly }) =>
    readOnly ? { name, mountPath, readOnly, recursiveReadOnly: "Disabled" } : { name, mountPath },
  );
}

export function containerStatus(container: Container, inputs: ContainerInputs): ContainerStatus {
  const { stored, now } = inputs;
  const reported: ContainerFacts = inputs.facts ?? { state: { waiting: inputs.waiting } };
  const facts = inputs.stopped ? settle(reported, inputs) : reported;
  const state = normalize(facts.state, stored?.state, now);
  // Then its last state is a new one, which must not get the times of the one before.
  const hasEnded = stored?.state?.running && (state.waiting ?? (facts.restartCount ?? 0) > stored.restartCount);
  const started = state.running !== undefined && facts.started !== false;
  return {
    name: container.name,
    state,
    lastState: facts.lastState?.terminated
      ? normalize(facts.lastState, hasEnded ? stored.state : stored?.lastState, now)
      : {},
    ready: inputs.runsToCompletion ? state.terminated?.exitCode === 0 : started && facts.ready !== false,
    started,
    restartCount: Math.max(facts.restartCount ?? 0, stored?.restartCount ?? 0),
    image: facts.image ?? container.image ?? "",
    imageID: facts.imageID ?? "",
    containerID: facts.containerID,
    volumeMounts: mountsOf(container),
    ...(!state.waiting && grantOf(container, inputs)),
  };
}
