/** What the decisions give. Every update and delete names the version that was seen, so a stale view changes nothing. */

import { type EventInput, sameJson } from "../../../exports/kube.ts";
import type { Stored } from "../api/types.ts";
import type { Question } from "../rule-webhook/question.ts";
import type { InPlaceUpdater, PodChange, Updaters } from "../update/in-place-updater.ts";
import type { Kind } from "./view.ts";

export interface Write {
  verb: "create" | "update" | "delete";
  kind: Kind;
  object: Stored;
  subresource?: "status" | "resize";
  /** Of a new pod: the claims that an earlier pod of its ID has had. */
  inherited?: string[];
  /** Its `act` comes first. */
  inPlace?: { updater: InPlaceUpdater; change: PodChange };
}

/** Which condition tells of a failure. */
export type Phase = "ScaleOut" | "ScaleIn" | "Update";

/** Writes that are made in order. Tasks do not depend on each other. */
export interface Task {
  /** The same in each plan that has this task. */
  key: string;
  phase: Phase;
  writes: Write[];
  /** For the set, once it has succeeded. */
  event?: EventInput;
}

/** The API server's answer to a dry run. */
export interface Answer {
  refusal?: string;
  /** The refusal is of the object itself, whatever else the cluster holds. */
  isInvalid?: boolean;
  /** The paths of the fields that it would drop. */
  unknownFields?: string[];
}

export interface Verdict extends Answer {
  at: number;
}

export interface Problem {
  phase: Phase;
  message: string;
}

export interface Inputs {
  now: number;
  /** By the key of the trial. */
  verdicts: ReadonlyMap<string, Verdict>;
  updaters: Updaters;
}

export interface Plan {
  /** Dry runs, whose verdicts a later plan gets. */
  trials: Task[];
  /** The keys of the verdicts that are still of use. */
  consulted: Set<string>;
  /** It makes or removes something, so the set must first be found unchanged in the API server itself. */
  needsCurrentSet: boolean;
  /** What the tasks are going to do is recorded here. If it fails, none of them runs. */
  intent: Task | undefined;
  tasks: Task[];
  /** These start slowly, and stop at a failure. */
  creations: Task[];
  /** For the webhooks of rules. A later view has the replies. */
  questions: Question[];
  warnings: EventInput[];
  /** When time alone may change the plan. */
  againAt: number;
  /** Undefined if the stored status is right. */
  status(failures: readonly Problem[]): Write | undefined;
}

export function emptyPlan(): Plan {
  return {
    trials: [],
    consulted: new Set(),
    needsCurrentSet: false,
    intent: undefined,
    tasks: [],
    creations: [],
    questions: [],
    warnings: [],
    againAt: Infinity,
    status: () => undefined,
  };
}

export function taskOf(write: Write, phase: Phase = "Update", event?: EventInput): Task {
  return { key: `${write.kind}/${write.object.metadata.name}`, phase, writes: [write], event };
}

/** Undefined if the object has that status already. */
export function statusUpdate<T extends Stored & { status?: object }>(
  kind: Kind,
  stored: T,
  status: T["status"],
): Write | undefined {
  const object = { ...stored, status };
  return sameJson(status, stored.status) ? undefined : { verb: "update", kind, object, subresource: "status" };
}
