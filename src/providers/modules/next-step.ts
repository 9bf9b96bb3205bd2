/** What to do about one module's name on one base, and what its containers show. */

import type { ContainerState } from "../../exports/kube.ts";
import type { RunEnd } from "../../exports/modules.ts";
import type { Cause, ContainerFacts, ModuleState } from "../../exports/sdk.ts";
import { containerId, newestFirst, type Claim } from "./claim.ts";

export interface Situation {
  /** Those that may have the name. */
  claims: Claim[];
  /** The others, with the reason. */
  barred: ReadonlyMap<Claim, Cause>;
  /** The versions that the base has. */
  present: ModuleState[];
  /** Only such a module is ever uninstalled. */
  isOurs(this: void, module: ModuleState): boolean;
  /** When a version that no pod wants may go. */
  removableAt(module: ModuleState): number;
  now: number;
}

export type Step = { install: Claim } | { uninstall: ModuleState } | { againAt: number };

export function moduleOf({ isStale, version }: Claim, present: ModuleState[]): ModuleState | undefined {
  return isStale ? undefined : present.find(({ bizVersion }) => version === undefined || bizVersion === version);
}

function swaps({ request }: Claim): boolean {
  return request.installStrategy === "swap";
}

function serves(module: ModuleState | undefined): boolean {
  return module?.state === "ACTIVATED" && module.ready !== false;
}

/** The version from before a swap, which serves until the new one does. */
export function predecessorOf(claim: Claim, present: ModuleState[]): ModuleState | undefined {
  if (!swaps(claim) || serves(moduleOf(claim, present))) return undefined;
  const { containerID } = claim.facts ?? {};
  return present.find(({ bizVersion }) => bizVersion !== claim.version && containerID?.endsWith(`:${bizVersion}`));
}

/** A Java base leaves such a module as it is. A Node.js base restarts it by itself. */
export function needsReinstall(claim: Claim, { state }: ModuleState): boolean {
  return !swaps(claim) && state !== "ACTIVATED" && state !== "RESOLVED";
}

/** The base cannot tell two jars of one version apart, so an older pod's jar must not pass for this one's. */
export function hasTwin(claim: Claim, claims: Claim[]): boolean {
  const isTwin = (other: Claim): boolean =>
    other.version === claim.version && other.request.bizUrl !== claim.request.bizUrl && newestFirst(claim, other) < 0;
  return !claim.facts?.containerID && claims.some(isTwin);
}

/** The newest pod has the name. While its module cannot be installed, the one before it keeps serving. */
export function leader({ claims, present, now }: Situation): Claim | undefined {
  const canRun = (claim: Claim): boolean =>
    (!claim.failure || claim.dueAt <= now) && (!claim.isUnresolved || moduleOf(claim, present) !== undefined);
  return claims.toSorted(newestFirst).find(canRun);
}

export function nextStep(situation: Situation): Step {
  const { claims, present, now } = situation;
  const claim = leader(situation);
  const ours = present.filter((module) => situation.isOurs(module));
  const unwanted = ours.filter(
    (module) => !claims.some((other) => moduleOf(other, [module]) ?? predecessorOf(other, present) === module),
  );
  const retries = claims.map(({ dueAt }) => dueAt).filter((dueAt) => dueAt > now);
  const wait = (...times: number[]): Step => ({ againAt: Math.min(...retries, ...times) });
  const shared = claims.filter(
    (other) => other.version === claim?.version && other.request.bizUrl === claim?.request.bizUrl && !other.isStale,
  );
  const tidy = (): Step => {
    const due = unwanted.find((module) => situation.removableAt(module) <= now);
    return due ? { uninstall: due } : wait(...unwanted.map((module) => situation.removableAt(module)));
  };
  if (!claim || shared.some(({ failure, dueAt }) => failure && dueAt > now)) return tidy();
  const own = moduleOf(claim, present);
  const other = ours.find((module) => module !== own);
  if (other && (swaps(claim) ? serves(own) : own || claim.dueAt <= now)) return { uninstall: other };
  if (own && swaps(claim)) return tidy();
  if (claim.dueAt > now) return wait();
  if (!own) return { install: claim };
  return needsReinstall(claim, own) && ours.includes(own) ? { uninstall: own } : wait();
}

function time(ms: number | undefined): string | undefined {
  return ms === undefined ? undefined : new Date(ms).toISOString();
}

function terminated(end: RunEnd | undefined): ContainerState | undefined {
  return end && { terminated: { ...end, startedAt: time(end.startedAt), finishedAt: time(end.finishedAt) } };
}

/** Reasons come as names or as display text: `INSTALL_FAILED` or `Install Failed`. */
function causeOf({ state, reason, message }: ModuleState, restarts: boolean): Cause {
  const words = (state === "BROKEN" && reason) || (state === "RESOLVED" ? "ContainerCreating" : `Module ${state}`);
  const joined = words
    .replaceAll(/[A-Z]{2,}/g, (word) => word[0] + word.slice(1).toLowerCase())
    .replaceAll(/[^A-Za-z]/g, "");
  return {
    reason: restarts && state === "BROKEN" ? "CrashLoopBackOff" : joined,
    message: message || `The module is ${state}.`,
  };
}

function stateOf(claim: Claim, situation: Situation): ContainerState {
  const own = moduleOf(claim, situation.present);
  const changed = time(own?.changeTime);
  if (own?.state === "ACTIVATED") return { running: { startedAt: changed } };
  if (own?.state === "STOPPED") {
    return {
      terminated: {
        exitCode: 1,
        reason: "ModuleStopped",
        message: own.message,
        startedAt: changed,
        finishedAt: changed,
      },
    };
  }
  if (own) return { waiting: causeOf(own, swaps(claim)) };
  if (claim.failure) return { waiting: claim.failure };
  const newest = leader(situation);
  if (!newest || newest.version === claim.version) return { waiting: { reason: "ContainerCreating" } };
  return { waiting: { reason: "Superseded", message: "A newer pod has another version of this module on this base." } };
}

/** The facts that follow those last reported. Each return of the module counts as a restart. */
export function containerFacts(claim: Claim, situation: Situation): ContainerFacts {
  const before = claim.facts;
  const barrier = situation.barred.get(claim);
  const present = barrier ? [] : situation.present;
  const state = barrier ? { waiting: barrier } : stateOf(claim, situation);
  const own = moduleOf(claim, present);
  if (before?.state.running && predecessorOf(claim, present)?.state === "ACTIVATED") return before;
  // A Node.js base tells of a run's end, which may lie between two lists.
  const told = terminated(own?.lastEnd);
  const ended = before?.state.running && {
    terminated: {
      exitCode: own ? 1 : 0,
      reason: own ? "Error" : "Uninstalled",
      message: own?.message,
      finishedAt: time(own?.changeTime),
      ...before.state.running,
    },
  };
  if (!state.running) {
    const lastState = told ?? ended ?? terminated(claim.failure && claim.lastEnd) ?? before?.lastState;
    return { ...before, state, lastState, ready: false };
  }

  const image = claim.request.bizUrl;
  const containerID = containerId(claim);
  // The API keeps whole seconds.
  const beganAnew = told && before?.state.running?.startedAt?.slice(0, 19) !== state.running.startedAt?.slice(0, 19);
  const goesOn = before?.state.running && before.containerID === containerID && before.image === image && !beganAnew;
  const hasRun = before?.containerID ?? before?.lastState?.terminated;
  const restartCount = (before?.restartCount ?? 0) + (hasRun && !goesOn ? 1 : 0);
  const replaced = !goesOn && ended && { terminated: { ...ended.terminated, exitCode: 0, reason: "Replaced" } };
  const { started, ready } = claim.health ?? own ?? {};
  return {
    state,
    lastState: told ?? (replaced || before?.lastState),
    restartCount: Math.max(restartCount, own?.restartCount ?? 0),
    started,
    ready,
    image,
    imageID: `${image}#${claim.version}`,
    containerID,
  };
}
