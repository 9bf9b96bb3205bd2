import { isDeepStrictEqual } from "node:util";
import { onAbort } from "../../kube/abort.ts";
import { Changes } from "../../kube/changes.ts";
import { messageOf } from "../../kube/log.ts";
import { backoffMs } from "../../kube/time.ts";
import type { BaseCommand, BizRef, Cause, ModuleState, OperationReport, PodEvent, PodFacts } from "../../provider.ts";
import type { Claim } from "./claim.ts";
import { keyOf, ModuleTable, type Moment } from "./module-table.ts";
import {
  containerFacts,
  hasTwin,
  moduleOf,
  needsReinstall,
  nextStep,
  predecessorOf,
  type Situation,
} from "./next-step.ts";

export interface ModuleServices {
  /** Resolves once the command is sent, and its answer taken if the tunnel brings one. */
  send(command: BaseCommand): Promise<void>;
  isReachable(): boolean;
  report(uid: string, containers: PodFacts["containers"]): void;
  event(uid: string, event: PodEvent): void;
  /** When a module that no pod wants, and that was first seen so at `since`, may go. */
  orphanDueAt(module: BizRef, since: number): number;
  /** Until when the base may be installing this by itself. */
  installDueAt(module: BizRef): number;
  /** How long to wait for an answer that comes apart from its command. */
  replyMs: number;
  /** Aborts when the base is no longer ours. */
  signal: AbortSignal;
}

const retryBackoff = { initialMs: 1000, maxMs: 300_000 };
/** A module that has run for this long starts its back-off anew. */
const stableMs = 60_000;

/** Keeps one base's modules as its pods want them. A base keeps no order, so each name has one command at a time. */
export class BaseModules {
  readonly #services: ModuleServices;
  readonly #table = new ModuleTable();
  readonly #changes = new Changes();
  /** By pod and container. */
  readonly #claims = new Map<string, Map<string, Claim>>();
  /** By name: the command under way, and until when it is waited for. */
  readonly #pending = new Map<string, { command: BaseCommand & { body: BizRef }; until: number }>();
  /** By name and version. */
  readonly #removals = new Map<string, { since: number; released: boolean; attempts: number; dueAt: number }>();
  #timer: NodeJS.Timeout | undefined;

  constructor(services: ModuleServices) {
    this.#services = services;
    onAbort(services.signal, () => {
      clearTimeout(this.#timer);
      this.#changes.notify();
    });
  }

  get isListed(): boolean {
    return this.#table.isListed;
  }

  claimsOf(uid: string): ReadonlyMap<string, Claim> | undefined {
    return this.#claims.get(uid);
  }

  claim(uid: string, claims: Claim[]): void {
    // What an earlier image left goes as soon as nothing wants it.
    for (const { request, version } of this.#claims.get(uid)?.values() ?? []) {
      const module = this.#table.all().find((one) => one.bizName === request.bizName && one.bizVersion === version);
      if (module) this.#removal(module).released = true;
    }
    this.#claims.set(uid, new Map(claims.map((claim) => [claim.request.bizName, claim])));
    this.reconcile();
  }

  /** Resolves once the base is known not to have the pod's modules, but for those that other pods want. */
  async release(uid: string, claims: Claim[], signal: AbortSignal): Promise<void> {
    this.#claims.delete(uid);
    const left = (): ModuleState[] =>
      claims.flatMap((claim) => {
        const { present, claims: others } = this.#situation(claim.request.bizName);
        const isOwn = (module: ModuleState): boolean =>
          claim.isStale || module === predecessorOf(claim, present) || moduleOf(claim, [module]) !== undefined;
        return present.filter((module) => isOwn(module) && !others.some((other) => moduleOf(other, [module])));
      });
    const isDone = (): boolean => {
      const modules = left();
      const fresh = modules.filter((module) => !this.#removal(module).released);
      for (const module of fresh) this.#removal(module).released = true;
      if (fresh.length > 0) setImmediate(() => this.reconcile());
      const busy = claims.some(
        ({ request }) => this.#pending.has(request.bizName) && this.#situation(request.bizName).claims.length === 0,
      );
      return this.#table.isListed && modules.length === 0 && !busy;
    };
    this.reconcile();
    await this.#changes.until(() => this.#services.signal.aborted || isDone(), undefined, signal);
    for (const ended of [signal, this.#services.signal]) ended.throwIfAborted();
  }

  takeList(modules: ModuleState[], moment: Moment): void {
    this.#table.takeList(modules, moment);
    const present = new Set(this.#table.all().map(keyOf));
    for (const key of this.#removals.keys()) if (!present.has(key)) this.#removals.delete(key);
    for (const [name, { command, until }] of this.#pending) {
      // The list shows what a reply that was lost would have said.
      const has = this.#table
        .all()
        .some((module) => keyOf(module) === keyOf(command.body) && module.state !== "RESOLVED");
      if (until < Infinity && has === (command.name === "installBiz")) this.#pending.delete(name);
    }
    this.reconcile();
  }

  takeOperation(report: OperationReport, moment: Moment): void {
    const { kind, module, outcome, installed } = report;
    const pending = this.#pending.get(module.bizName)?.command;
    const isAnswer = pending?.name === kind && keyOf(pending.body) === keyOf(module);
    if (isAnswer) this.#pending.delete(module.bizName);
    const url = isAnswer && pending.name === "installBiz" ? pending.body.bizUrl : undefined;
    const claims = this.#situation(module.bizName).claims.filter(
      ({ request, isStale }) =>
        !isStale && keyOf(request) === keyOf(module) && (url ?? request.bizUrl) === request.bizUrl,
    );
    if (kind === "uninstallBiz" && (outcome === "done" || outcome === "already")) {
      this.#table.takeOne(module, undefined, moment);
      this.#removals.delete(keyOf(module));
    } else if (kind === "installBiz" && installed) {
      // A swap is answered once the other versions have gone.
      if (pending?.name === kind && pending.body.installStrategy === "swap")
        for (const other of this.#situation(module.bizName).present) this.#table.takeOne(other, undefined, moment);
      this.#table.takeOne(installed, installed, moment);
      for (const claim of claims) this.#checkManifest(claim, installed);
    } else if (kind === "installBiz" && outcome === "failed") {
      for (const claim of claims) this.#fail(claim, { reason: "InstallFailed", message: report.message });
    }
    // Only a list tells what else the command has changed.
    if (!installed || pending?.name === "installBiz")
      void this.#services.send({ name: "queryAllBiz", body: {} }).catch(() => {});
    this.reconcile();
  }

  reconcile(): void {
    clearTimeout(this.#timer);
    if (this.#services.signal.aborted || !this.#table.isListed) return;
    const names = new Set([...this.#table.all().map(({ bizName }) => bizName), ...this.#pending.keys()]);
    for (const claims of this.#claims.values()) for (const name of claims.keys()) names.add(name);
    const againAt = Math.min(...Array.from(names, (name) => this.#advance(name)));
    if (againAt < Infinity)
      this.#timer = setTimeout(() => this.reconcile(), Math.min(againAt - performance.now() + 1, stableMs));
    for (const [uid, claims] of this.#claims) this.#report(uid, claims);
    this.#changes.notify();
  }

  #situation(name: string): Situation {
    return {
      claims: [...this.#claims.values()].flatMap((claims) => claims.get(name) ?? []),
      present: this.#table.named(name),
      removableAt: (module) => {
        const { released, since } = this.#removal(module);
        return released ? 0 : this.#services.orphanDueAt(module, since);
      },
      now: performance.now(),
    };
  }

  #removal(module: BizRef): { since: number; released: boolean; attempts: number; dueAt: number } {
    const removal = this.#removals.get(keyOf(module)) ?? {
      since: performance.now(),
      released: false,
      attempts: 0,
      dueAt: 0,
    };
    this.#removals.set(keyOf(module), removal);
    return removal;
  }

  /** Gives the time at which to look again. */
  #advance(name: string): number {
    const situation = this.#situation(name);
    const { claims, present, now } = situation;
    for (const claim of claims) {
      if (claim.attempts === 0 && hasTwin(claim, claims)) claim.isStale = true;
      const own = moduleOf(claim, present);
      claim.version ??= own?.bizVersion;
      if (own?.state === "ACTIVATED") claim.failure = undefined;
      if (own?.state === "ACTIVATED" && now - claim.dueAt > stableMs) claim.attempts = 0;
      // It is shown broken for a while before it is mended, and its cause stays once it has left the list.
      if (own && needsReinstall(claim, own) && !claim.failure) {
        claim.dueAt = now + backoffMs(retryBackoff, claim.attempts + 3, 0);
        this.#fail(claim, { reason: "InstallFailed", message: own.message || `The module became ${own.state}.` });
      }
    }
    const until = this.#pending.get(name)?.until ?? 0;
    if (until > now) return until;
    this.#pending.delete(name);
    if (!this.#services.isReachable()) return Infinity;
    const step = nextStep(situation);
    if ("againAt" in step) return step.againAt;
    if ("install" in step) {
      const claim = step.install;
      const dueAt = this.#services.installDueAt(claim.request);
      if (dueAt > now) return dueAt;
      claim.isStale = false;
      claim.dueAt = now + backoffMs(retryBackoff, ++claim.attempts, 0);
      this.#send({ name: "installBiz", body: claim.request }, claim);
    } else {
      const { bizName, bizVersion } = step.uninstall;
      const removal = this.#removal(step.uninstall);
      if (removal.dueAt > now) return removal.dueAt;
      removal.dueAt = now + backoffMs(retryBackoff, ++removal.attempts, 0);
      this.#send({ name: "uninstallBiz", body: { bizName, bizVersion } });
    }
    return Infinity;
  }

  #send(command: BaseCommand & { body: BizRef }, claim?: Claim): void {
    const pending = { command, until: Infinity };
    this.#pending.set(command.body.bizName, pending);
    const sent = (waitMs: number): void => {
      pending.until = performance.now() + waitMs;
      this.reconcile();
    };
    this.#services.send(command).then(
      () => sent(this.#services.replyMs),
      (error: unknown) => {
        if (claim)
          this.#fail(claim, { reason: "BaseUnreachable", message: `Cannot send the install: ${messageOf(error)}` });
        sent(0);
      },
    );
  }

  /** A module is what its manifest says, so an image that holds another would be installed for ever. */
  #checkManifest(claim: Claim, installed: ModuleState): void {
    const { bizName, bizUrl } = claim.request;
    if (installed.bizName === bizName) claim.version ??= installed.bizVersion;
    if (installed.bizName === bizName && installed.bizVersion === claim.version) return;
    const wanted = `${bizName}:${claim.version ?? "any version"}`;
    this.#removal(installed).released = true;
    claim.dueAt = Infinity;
    this.#fail(claim, {
      reason: "ManifestMismatch",
      message: `${bizUrl} holds the module ${keyOf(installed)}, and the pod names ${wanted}.`,
    });
  }

  #fail(claim: Claim, cause: Cause): void {
    // An install that took long to fail still gets its pause.
    claim.dueAt = Math.max(claim.dueAt, performance.now() + backoffMs(retryBackoff, claim.attempts, 0));
    claim.failure = cause;
    claim.isStale ||= hasTwin(claim, this.#situation(claim.request.bizName).claims);
    this.#services.event(claim.uid, { type: "Warning", ...cause, container: claim.request.bizName });
  }

  #report(uid: string, claims: Map<string, Claim>): void {
    // The core says why such a pod waits.
    if ([...claims.values()].some(({ isUnresolved, facts }) => isUnresolved && !facts)) return;
    let changed = false;
    const containers = Array.from(claims, ([name, claim]) => {
      const facts = containerFacts(claim, this.#situation(name));
      changed ||= !claim.isReported || !isDeepStrictEqual(facts, claim.facts);
      claim.isReported = true;
      return [name, (claim.facts = facts)] as const;
    });
    if (changed) this.#services.report(uid, Object.fromEntries(containers));
  }
}
