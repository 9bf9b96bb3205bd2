import { isControlledBy, type Pod } from "../../../exports/kube.ts";
import { grouped } from "../../../exports/sdk.ts";
import { idOf, isLive, isTerminating } from "../api/marks.ts";
import { settingsOf, type Settings } from "../api/settings.ts";
import type { CollaSet, Entry, Revision } from "../api/types.ts";
import { setOperationOf } from "../lifecycle/operations.ts";
import type { Blocker } from "../lifecycle/rules.ts";
import { Pass } from "../pass.ts";
import { Draft, PodDraft } from "../plan/draft.ts";
import type { Inputs, Phase, Problem, Verdict, Write } from "../plan/plan.ts";
import { podsOf, type View } from "../plan/view.ts";
import { claimNamesOf } from "../template/claim-template.ts";
import { historyOfSet, type History } from "../template/history.ts";
import type { Recipe } from "../template/recipe.ts";
import { render, type Rendering } from "../template/render.ts";
import type { InPlaceUpdater } from "../update/in-place-updater.ts";
import { standardInPlace } from "../update/standard.ts";
import { Budget } from "./budget.ts";
import type { ClaimDraft, Slot } from "./slot.ts";

const verdictLifeMs = 30_000;
/** Past its grace period, a pod's node is more likely dead than slow. */
const lingerMs = 10_000;

/** The plan for one CollaSet in the making. */
export class SetPass extends Pass {
  readonly set: CollaSet;
  readonly settings: Settings;
  /** Under any policy it sees to the end of an in-place update that has begun. */
  readonly inPlace: InPlaceUpdater;
  readonly history: History;
  /** The names of two revisions that exist. */
  readonly updated: string;
  readonly current: string;
  readonly ownPods: Pod[];
  readonly pods: PodDraft[];
  /** Of the whole namespace, but for those that are terminating. */
  readonly claims: ClaimDraft[];
  readonly slots = new Map<number, Slot>();
  /** The other owners' part of the ResourceContext. */
  readonly otherEntries: Entry[] = [];
  /** IDs that are not ours to take. */
  readonly foreignIds = new Set<number>();
  readonly problems: Problem[] = [];
  readonly budget = new Budget(this.rules);
  readonly #inputs: Inputs;
  readonly #revisions: Map<string, Revision>;
  readonly #leaving: Map<number, Pod[]>;
  readonly #claimsById: Map<number, ClaimDraft[]>;
  readonly #memo = new Map<string, unknown>();

  constructor(view: View, set: CollaSet, inputs: Inputs) {
    super(view, inputs.now);
    [this.set, this.#inputs, this.settings] = [set, inputs, settingsOf(set)];
    this.minReadyMs = this.settings.minReadyMs;
    this.inPlace = (this.settings.policy === "InPlaceOnly" && inputs.updaters.inPlaceOnly) || standardInPlace;
    this.history = historyOfSet(set, view.revisions);
    this.updated = this.history.updated.metadata.name;
    const current = set.status?.currentRevision ?? "";
    this.current = this.history.revisions.has(current) ? current : this.updated;
    this.#revisions = new Map([...view.revisions, this.history.updated].map((one) => [one.metadata.name, one]));
    this.ownPods = podsOf(view, set);
    this.pods = this.ownPods.filter(isLive).map((pod) => new PodDraft(pod));
    this.#leaving = grouped(this.ownPods, (pod) => (isLive(pod) ? [] : [idOf(pod)]));
    this.claims = view.claims.filter((claim) => !isTerminating(claim)).map((claim) => new Draft("claims", claim));
    this.#claimsById = grouped(this.claims, ({ stored }) => (isControlledBy(stored, set) ? [idOf(stored)] : []));
  }

  /** Many pods share a recipe, so what follows from one is worked out once. */
  once<T>(key: string, compute: () => T): T {
    if (!this.#memo.has(key)) this.#memo.set(key, compute());
    return this.#memo.get(key) as T;
  }

  /** Gives the reason if there is none. */
  render(recipe: Recipe): Rendering | string {
    return this.once(`render ${recipe.key}`, () => render(recipe, (name) => this.#revisions.get(name)));
  }

  hasRevision(name: string): boolean {
    return this.#revisions.has(name);
  }

  leavingOf(id: number): Pod[] {
    return this.#leaving.get(id) ?? [];
  }

  /** Those that the set controls, and goes on to. */
  claimsOf(id: number): ClaimDraft[] {
    return (this.#claimsById.get(id) ?? []).filter(({ value }) => isControlledBy(value, this.set));
  }

  /** The pods of any owner that mount a claim, in any state. */
  holdersOf({ name }: ClaimDraft): Pod[] {
    return this.once("mounts", () => grouped(this.view.pods, claimNamesOf)).get(name) ?? [];
  }

  /** The live ones. */
  usersOf(claim: ClaimDraft): Pod[] {
    return this.holdersOf(claim).filter(isLive);
  }

  /** Whether a pod that is going may still run, or holds a name that its successor needs. */
  lingers(pod: Pod): boolean {
    const { deletionTimestamp } = pod.metadata;
    const until = deletionTimestamp ? Date.parse(deletionTimestamp) + lingerMs : Infinity;
    if (this.now < until) {
      this.wakeAt(until);
      return true;
    }
    if (!this.settings.isSequence || isTerminating(this.set)) return false;
    this.block(pod.metadata.name, { reason: "Terminating", message: "is past its grace period, and keeps its name" });
    return true;
  }

  /** Undefined until a dry run of the writes has been made. An old verdict stands while it is asked for again. */
  verdictOn(key: string, phase: Phase, writes: () => Write[]): Verdict | undefined {
    const verdict = this.#inputs.verdicts.get(key);
    if (this.plan.consulted.has(key)) return verdict;
    this.plan.consulted.add(key);
    const expiry = (verdict?.at ?? -Infinity) + verdictLifeMs;
    if (this.now >= expiry) this.plan.trials.push({ key, phase, writes: writes() });
    else if (verdict?.refusal) this.wakeAt(expiry);
    return verdict;
  }

  report(phase: Phase, message: string): void {
    if (this.problems.some((problem) => problem.phase === phase)) return;
    this.problems.push({ phase, message });
    this.warn(`${phase}Failed`, message);
  }

  warn(reason: string, message: string): void {
    this.plan.warnings.push({ type: "Warning", reason, message });
  }

  /** Whoever asks for fewer pods has decided on that disruption. */
  protected override isExempt({ value }: PodDraft): boolean {
    return isTerminating(this.set) || setOperationOf(value) === "scale-in";
  }

  override leave(pod: PodDraft, isUnbudgeted: boolean): Blocker | undefined {
    const cost = this.budget.costOf(pod);
    const blocker = (isUnbudgeted ? undefined : this.budget.blockerOf(pod)) ?? super.leave(pod, isUnbudgeted);
    if (!blocker || blocker.isPending) this.budget.spend(cost);
    return blocker;
  }
}
