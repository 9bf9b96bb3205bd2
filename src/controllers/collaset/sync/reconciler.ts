/** Carries plans out. What it remembers only saves requests, so a crash loses nothing. */

import pLimit from "p-limit";
import type { EventInput } from "../../../exports/kube.ts";
import { type Logger, messageOf } from "../../../exports/sdk.ts";
import type { CollaSet } from "../api/types.ts";
import { planNamespace } from "../plan-namespace.ts";
import { emptyPlan, taskOf, type Answer, type Plan, type Task, type Verdict, type Write } from "../plan/plan.ts";
import type { View } from "../plan/view.ts";
import type { Question } from "../rule-webhook/question.ts";
import { planSet } from "../set/plan-set.ts";
import { failedStatus } from "../set/status.ts";
import type { Updaters } from "../update/in-place-updater.ts";
import { Failures } from "./failures.ts";

export interface Cluster {
  view(namespace: string): Promise<View>;
  /** Whether the API server still has this set, with this spec. */
  isCurrent(set: CollaSet): Promise<boolean>;
  /** Gives whether anything changed. Later views show it. */
  write(write: Write): Promise<boolean>;
  /** Asks what the API server would say, and stores nothing. */
  tryOut(write: Write): Promise<Answer>;
  /** Returns at once. A reply causes another pass. */
  ask(questions: readonly Question[]): void;
  tell(set: CollaSet, event: EventInput): void;
}

export interface Services {
  cluster: Cluster;
  updaters: Updaters;
  log: Logger;
  now(this: void): number;
}

const width = 32;
/** Of tasks, and of creations: the longer a plan runs, the more of it is out of date. */
const mostInOnePass = 256;
/** Counts change with every pod, and nobody reads them that fast. */
const statusGapMs = 250;
/** After a failure no creation is tried for a while, since a full quota refuses them all. */
const creating = { key: "creations", phase: "ScaleOut" } as const;

/** For one set, or with no name for what else its namespace holds. */
export class Reconciler {
  /** It has nothing to remember, or to wake for. */
  isIdle = true;
  readonly #namespace: string;
  readonly #name: string;
  readonly #services: Services;
  readonly #verdicts = new Map<string, Verdict>();
  readonly #failures = new Failures();
  #warnings = new Set<string>();
  #set: CollaSet | undefined;
  #statusAt = -Infinity;
  #isChanged = false;

  constructor(namespace: string, name: string, services: Services) {
    [this.#namespace, this.#name, this.#services] = [namespace, name, services];
  }

  /** One pass. Gives the time of the next, unless a change comes first. */
  async sync(): Promise<number> {
    const { cluster, now } = this.#services;
    const view = await cluster.view(this.#namespace);
    const began = now();
    const plan = this.#plan(view, began);
    const tasks = [...plan.trials, ...(plan.intent ? [plan.intent] : []), ...plan.tasks, ...plan.creations];
    this.#failures.keepOnly(
      new Set([...tasks.map(({ key }) => key), ...(plan.creations.length > 0 ? [creating.key] : []), "status"]),
    );
    for (const key of this.#verdicts.keys()) if (!plan.consulted.has(key)) this.#verdicts.delete(key);
    this.#warn(plan.warnings);
    if (plan.questions.length > 0) cluster.ask(plan.questions);
    this.#isChanged = false;
    await pLimit(width).map(this.#due(plan.trials), (trial) => this.#attempt(trial, () => this.#tryOut(trial)));
    await this.#carryOut(plan);
    const statusAt = await this.#writeStatus(plan);
    const againAt = Math.min(plan.againAt, statusAt, this.#failures.nextRetryAt(began));
    this.isIdle = !this.#set && againAt === Infinity;
    return this.#isChanged ? now() : againAt;
  }

  #plan(view: View, now: number): Plan {
    if (!this.#name) return planNamespace(view, now);
    const set = view.sets.find(({ metadata }) => metadata.name === this.#name);
    if (set?.metadata.generation !== this.#set?.metadata.generation) this.#failures.retryAll();
    this.#set = set;
    if (!set) return emptyPlan();
    try {
      return planSet(view, set, { now, verdicts: this.#verdicts, updaters: this.#services.updaters });
    } catch (error) {
      // A library's updater may throw, and so may a template that is nothing like a pod.
      this.#services.log.debug({ stack: (error as Error).stack }, "cannot plan");
      return { ...emptyPlan(), status: () => failedStatus(set, messageOf(error), now) };
    }
  }

  async #carryOut(plan: Plan): Promise<void> {
    const { cluster, now } = this.#services;
    const tasks = this.#due(plan.tasks);
    const creations = this.#failures.isDue(creating, now()) ? this.#due(plan.creations) : [];
    const needsSet = plan.needsCurrentSet && tasks.length + creations.length > 0;
    if (needsSet && this.#set && !(await cluster.isCurrent(this.#set))) return;
    if (plan.intent && !(this.#failures.isDue(plan.intent, now()) && (await this.#perform(plan.intent)))) return;
    await pLimit(width).map(tasks, (task) => this.#perform(task));
    for (let size = 1, failed = false; creations.length > 0 && !failed; size *= 2) {
      await pLimit(width).map(creations.splice(0, size), async (task) => {
        failed = !(await this.#perform(task, [creating])) || failed;
      });
    }
  }

  /** Those that have failed least go first. */
  #due(tasks: readonly Task[]): Task[] {
    const now = this.#services.now();
    return tasks
      .filter((task) => this.#failures.isDue(task, now))
      .sort((a, b) => this.#failures.countOf(a) - this.#failures.countOf(b))
      .slice(0, mostInOnePass);
  }

  async #tryOut({ key, writes }: Task): Promise<void> {
    let answer: Answer = {};
    for (const write of writes)
      if (!answer.refusal) answer = { ...answer, ...(await this.#services.cluster.tryOut(write)) };
    this.#verdicts.set(key, { ...answer, at: this.#services.now() });
    this.#isChanged = true;
  }

  /** A failure that is more than a race also holds back `others`. */
  #perform(task: Task, others: Pick<Task, "key" | "phase">[] = []): Promise<boolean> {
    const { cluster, log } = this.#services;
    return this.#attempt(
      task,
      async () => {
        for (const write of task.writes) if (await cluster.write(write)) this.#isChanged = true;
        if (task.writes[0]?.verb === "create" && task.phase === creating.phase) this.#failures.remove(creating);
        if (!task.event) return;
        log.debug({ namespace: this.#namespace, collaSet: this.#name }, task.event.message);
        if (this.#set) cluster.tell(this.#set, task.event);
      },
      others,
    );
  }

  async #attempt(task: Task, work: () => Promise<void>, others: Pick<Task, "key" | "phase">[] = []): Promise<boolean> {
    const { cluster, log, now } = this.#services;
    try {
      await work();
      this.#failures.remove(task);
      return true;
    } catch (error) {
      if (!this.#failures.add(task, error, now())) return false;
      for (const other of others) this.#failures.add(other, error, now());
      const message = messageOf(error);
      if (this.#set) cluster.tell(this.#set, { type: "Warning", reason: `${task.phase}Failed`, message });
      const level = !this.#set && this.#failures.countOf(task) === 1 ? "warn" : "debug";
      log[level]({ namespace: this.#namespace, object: task.key, error: message }, "cannot write; retrying");
      return false;
    }
  }

  /** Gives the time at which a status that has to wait is due. */
  async #writeStatus(plan: Plan): Promise<number> {
    const { now } = this.#services;
    const write = plan.status(this.#failures.problems);
    const task = write && { ...taskOf(write), key: "status" };
    if (!task) this.#failures.remove({ key: "status" });
    if (!task || !this.#failures.isDue(task, now())) return Infinity;
    const isNewSpec = this.#set?.status?.observedGeneration !== this.#set?.metadata.generation;
    if (!isNewSpec && now() < this.#statusAt + statusGapMs) return this.#statusAt + statusGapMs;
    this.#statusAt = now();
    await this.#perform(task);
    return Infinity;
  }

  /** Each is told once, for as long as it holds. */
  #warn(warnings: readonly EventInput[]): void {
    for (const warning of warnings) {
      if (this.#set && !this.#warnings.has(warning.message)) this.#services.cluster.tell(this.#set, warning);
    }
    this.#warnings = new Set(warnings.map(({ message }) => message));
  }
}
