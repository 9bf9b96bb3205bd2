import { hasStarted, isSidecar, isTerminal, restartsAfterExit } from "../../../kube/api/pods.ts";
import { timestamp } from "../../../kube/api/time.ts";
import type { Container, ContainerStatus, Pod, PodStatus } from "../../../kube/api/types.ts";
import { recordedFacts, type Cause, type ContainerFacts, type PodFacts } from "../../../sdk/provider.ts";
import { podConditions, type PodReadiness } from "./conditions.ts";
import { containerStatus } from "./container-status.ts";
import { podPhase, type Phase } from "./phase.ts";
import { resizeConditions, type ResizeVerdict } from "./resize.ts";

/** What keeps a pod from starting: the operator's wish, something that it can never have here, or a passing error. */
export interface Problem extends Cause {
  kind: "not-served" | "refused" | "passing";
}

export interface StatusInputs {
  /** Undefined until the backend has reported. */
  facts: PodFacts | undefined;
  problem: Problem | undefined;
  /** Nothing of the pod runs or will run again. */
  stopped: boolean;
  resize?: ResizeVerdict;
  hostIP: string;
  readiness: PodReadiness;
  nowMs: number;
}

const startingReasons = ["ContainerCreating", "PodInitializing", undefined];

/**
 * A refused pod that runs to completion fails, so that its Job ends. Any other stays Pending, since its controller
 * would make a Failed one again for ever.
 */
function refusalAsFailure({ spec }: Pod, facts: PodFacts, problem: Problem | undefined): Cause | undefined {
  const completes = spec.restartPolicy === "Never" || spec.restartPolicy === "OnFailure";
  return problem?.kind === "refused" && completes && Object.keys(facts.containers).length === 0 ? problem : undefined;
}

/** The API server refuses a whole status in which such a container runs again, as an init container of a lost pod does. */
function hasEndedForGood({ state }: ContainerStatus, container: Container, restartPolicy: string | undefined): boolean {
  const exitCode = state?.terminated?.exitCode;
  return exitCode !== undefined && !restartsAfterExit(container, { restartPolicy }, exitCode);
}

/** The status that a pod should have. It keeps what others wrote, and never leaves a terminal phase. */
export function podStatus(pod: Pod, inputs: StatusInputs): PodStatus {
  const { spec, status: stored = {} } = pod;
  const now = timestamp(inputs.nowMs);
  const recorded = recordedFacts(pod);
  const facts = inputs.facts ?? recorded;
  const ended = isTerminal(stored.phase);
  const failure = facts.failure ?? refusalAsFailure(pod, facts, inputs.problem);
  const stopped = inputs.stopped || failure !== undefined;
  const cause = failure ?? inputs.problem ?? facts.waiting;

  const statuses = (
    containers: readonly Container[] | undefined,
    before: readonly ContainerStatus[] | undefined,
    reason: string,
    abandoned = false,
  ): ContainerStatus[] =>
    (containers ?? []).map((container) => {
      const { name } = container;
      const previous = before?.find((status) => status.name === name);
      if (ended && previous && !previous.state?.running && !own(facts, name)?.state.running) return previous;
      const policy = containers === spec.ephemeralContainers ? "Never" : spec.restartPolicy;
      // As on a kubelet. The init containers tell of the backend's queue.
      const isBehindInit = containers === spec.containers && reason === "PodInitializing" && cause === facts.waiting;
      // kubectl shows a container's reason, so one that finished early must not make a failed pod look Completed.
      const overruled = failure && own(facts, name)?.state.terminated?.reason === failure.reason;
      if (previous && !overruled && hasEndedForGood(previous, container, policy)) return previous;
      return containerStatus(container, {
        facts: unlessOverruled(own(facts, name) ?? own(recorded, name), failure),
        stored: previous,
        waiting: cause && !isBehindInit ? { reason: cause.reason, message: cause.message } : { reason },
        runsToCompletion: containers === spec.initContainers && !isSidecar(container),
        stopped,
        abandoned,
        now,
      });
    });

  const init = statuses(spec.initContainers, stored.initContainerStatuses, "PodInitializing");
  const regular = statuses(
    spec.containers,
    stored.containerStatuses,
    init.length ? "PodInitializing" : "ContainerCreating",
    stopped && pod.metadata.deletionTimestamp !== undefined && init.every(({ ready }) => ready),
  );
  const ephemeral = statuses(spec.ephemeralContainers, stored.ephemeralContainerStatuses, "ContainerCreating");
  const derived = failure ? "Failed" : podPhase(spec, { init, regular }, stopped);
  const phase = ended ? (stored.phase as Phase) : derived;
  const podIPs = facts.podIPs ?? recorded.podIPs;
  const shown = ended ? stored : (failure ?? (phase === "Pending" ? cause : undefined));
  const placed = Boolean(podIPs?.length) || [...init, ...regular].some(hasStarted);

  // Adding keys after a spread would make V8 build a new hidden class for every status.
  return Object.assign({}, stored, {
    phase,
    reason: shown?.reason,
    message: shown?.message,
    observedGeneration: pod.metadata.generation,
    conditions: podConditions(pod, {
      phase,
      statuses: { init, regular },
      placed,
      readiness: inputs.readiness,
      resize: facts.resize ?? resizeConditions(pod, [...init, ...regular], { facts, verdict: inputs.resize, now }),
      disruption: ended ? undefined : facts.disruption,
      now,
    }),
    hostIP: inputs.hostIP,
    hostIPs: [{ ip: inputs.hostIP }],
    podIP: podIPs?.[0],
    podIPs: podIPs?.map((ip) => ({ ip })),
    startTime: stored.startTime ?? now,
    initContainerStatuses: init,
    containerStatuses: regular.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    ephemeralContainerStatuses: ephemeral.map((status) => ({ ...status, ready: false, started: undefined })),
  });
}

/** kubectl shows a container's reason before the pod's, and a pod that has failed is creating nothing. */
function unlessOverruled(facts: ContainerFacts | undefined, failure: Cause | undefined): ContainerFacts | undefined {
  return failure && facts && !hasStarted(facts) && startingReasons.includes(facts.state.waiting?.reason)
    ? undefined
    : facts;
}

/** A container may be named `constructor`. */
function own({ containers }: PodFacts, name: string): PodFacts["containers"][string] | undefined {
  return Object.hasOwn(containers, name) ? containers[name] : undefined;
}

/** Whether a status says no more than that the pod is starting. */
export function isOnlyStarting(status: PodStatus): boolean {
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const ordinary = ({ state, restartCount }: ContainerStatus): boolean =>
    restartCount === 0 && startingReasons.includes(state?.waiting?.reason);
  return status.phase === "Pending" && !status.reason && containers.every(ordinary);
}
