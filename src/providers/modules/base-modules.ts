import { isDeepStrictEqual } from "node:util";
import { restartMessage, type ProbeKind } from "../../exports/host.ts";
import {
  backoffMs,
  type BaseCommand,
  type BizRef,
  type Cause,
  Changes,
  type ContainerFacts,
  messageOf,
  type ModuleState,
  onAbort,
  type OperationReport,
  type PodEvent,
  type PodFacts,
  WaitingError,
} from "../../exports/sdk.ts";
import type { Claim } from "./claim.ts";
import { noteFailedInstall } from "./failed-install.ts";
import { keyOf, ModuleTable, type Moment } from "./module-table.ts";
import { containerFacts, hasTwin, moduleOf, needsReinstall, nextStep, type Situation } from "./next-step.ts";
import { barredClaims, NameHolders } from "./ownership.ts";
import { JavaProbes } from "./probes.ts";
import { Removals, type Removal, type RemovalServices } from "./removals.ts";

export interface ModuleServices extends Omit<RemovalServices, "situation"> {
  /** Resolves once the command is sent, and its answer taken if the tunnel brings one. */
  send(command: BaseCommand): Promise<void>;
  isReachable(this: void): boolean;
  /** Where farlet probes the base, if that is known. */
  address(): string | undefined;
  report(uid: string, containers: PodFacts["containers"]): void;
  event(this: void, uid: string, event: PodEvent): void;
  /** When a module that no pod wants, and that was first seen so at `since`, may go. */
  orphanDueAt(module: BizRef, since: number): number;
  /** Until when the base may be installing this by itself. */
  installDueAt(module: BizRef): number;
  /** How long a name stays its namespace's after its last pod and its module. */
  nameKeptMs: number;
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
  readonly #pending = new Map<string, { command: BaseCommand & { body: BizRef }; claim?: Claim; until: number }>();
  readonly #removals: Removals;
  readonly #probes: JavaProbes;
  readonly #holders: NameHolders;
  #timer: NodeJS.Timeout | undefined;

  constructor(services: ModuleServices) {
    this.#services = services;
    this.#removals = new Removals({ ...services, situation: (name) => this.#situation(name) });
    this.#holders = new NameHolders(services.nameKeptMs);
    this.#probes = new JavaProbes({
      ...services,
      changed: () => this.reconcile(),
      failed: (claim, kind) => this.#restart(claim, kind),
    });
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
      if (module) this.#removals.of(module).released = true;
    }
    this.#claims.set(uid, new Map(claims.map((claim) => [claim.request.bizName, claim])));
    this.reconcile();
  }

  /**
   * Resolves once the base is known not to have the pod's modules, but for those that other pods want or that are not
   * ours. Throws once for a module whose uninstall fails, so that the pod shows it.
   */
  async release(uid: string, claims: Claim[], isInApi: boolean, signal: AbortSignal): Promise<void> {
    this.#claims.delete(uid);
    const leaving = { claims, isInApi };
    this.#removals.leaving.set(uid, leaving);
    const left = (): Removal[] =>
      claims.flatMap((claim) => this.#removals.leftBy(claim)).map((module) => this.#removals.of(module));
    const untold = (): Removal | undefined => left().find(({ failure, told }) => failure && !told.has(uid));
    const isDone = (): boolean => {
      const removals = left();
      const fresh = removals.filter(({ released }) => !released);
      for (const removal of fresh) removal.released = true;
      if (fresh.length > 0) setImmediate(() => this.reconcile());
      const busy = claims.some(
        ({ request }) => this.#pending.has(request.bizName) && this.#situation(request.bizName).claims.length === 0,
      );
      return this.#table.isListed && removals.length === 0 && !busy;
    };
    this.reconcile();
    await this.#changes.until(() => this.#services.signal.aborted || isDone() || untold(), undefined, signal);
    if (this.#removals.leaving.get(uid) === leaving) this.#removals.leaving.delete(uid);
    for (const ended of [signal, this.#services.signal]) ended.throwIfAborted();
    const { failure, told } = untold() ?? {};
    told?.add(uid);
    if (failure) throw new WaitingError(failure.message, failure.reason);
  }

  takeList(modules: ModuleState[], moment: Moment): void {
    const isFirst = !this.#table.isListed;
    this.#table.takeList(modules, moment);
    this.#removals.keepOnly(this.#table.all());
    if (isFirst) {
      const leaving = [...this.#removals.leaving.values()].flatMap(({ claims }) => claims);
      this.#services.owners.adopt(this.#table.all(), [...this.#allClaims(), ...leaving]);
    }
    for (const claim of this.#allClaims()) this.#passOnEvents(claim, isFirst);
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
    const sent = this.#pending.get(module.bizName);
    const pending = sent?.command;
    const isAnswer = pending?.name === kind && keyOf(pending.body) === keyOf(module);
    if (isAnswer) this.#pending.delete(module.bizName);
    const url = isAnswer && pending.name === "installBiz" ? pending.body.bizUrl : undefined;
    const { claims: admitted, barred } = this.#situation(module.bizName);
    // What a list has shown of this very install may have barred its sender.
    const claims = [...admitted, ...[...barred.keys()].filter(({ attempts }) => attempts > 0)].filter(
      ({ request, isStale }) =>
        !isStale && keyOf(request) === keyOf(module) && (url ?? request.bizUrl) === request.bizUrl,
    );
    if (kind === "uninstallBiz" && (outcome === "done" || outcome === "already")) {
      this.#table.takeOne(module, undefined, moment);
      this.#removals.keepOnly(this.#table.all().filter((other) => keyOf(other) !== keyOf(module)));
    } else if (kind === "uninstallBiz" && outcome === "failed" && isAnswer) {
      this.#removals.fail(module, report.message);
    } else if (kind === "installBiz" && installed) {
      // A swap that is ready at once is answered when the other versions have gone.
      if (pending?.name === kind && pending.body.installStrategy === "swap" && installed.ready !== false) {
        for (const other of this.#table.named(module.bizName).filter((one) => keyOf(one) !== keyOf(installed))) {
          this.#removals.begin(other);
          this.#table.takeOne(other, undefined, moment);
        }
      }
      this.#table.takeOne(installed, installed, moment);
      // A jar may hold another module than its pod names.
      const sender = isAnswer ? sent?.claim : claims.find(({ attempts }) => attempts > 0);
      if (sender) this.#services.owners.installed(installed, sender);
      for (const claim of claims) this.#checkManifest(claim, installed);
    } else if (kind === "installBiz" && outcome === "already") {
      this.#services.owners.wasThere(module.bizName);
      // The list that shows it is on its way.
      for (const claim of claims) claim.dueAt = Math.max(claim.dueAt, moment.now + this.#services.replyMs);
    } else if (kind === "installBiz" && outcome === "failed") {
      this.#services.owners.failed(module.bizName);
      for (const claim of claims) {
        noteFailedInstall(claim, report);
        this.#fail(claim, { reason: "InstallFailed", message: report.message });
      }
    }
    // Only a list tells what else the command has changed.
    if (!installed || pending?.name === "installBiz")
      void this.#services.send({ name: "queryAllBiz", body: {} }).catch(() => {});
    this.reconcile();
  }

  reconcile(): void {
    clearTimeout(this.#timer);
    if (this.#services.signal.aborted || !this.#table.isListed) return;
    this.#services.owners.settle(this.#table, () => this.reconcile());
    const names = new Set([
      ...this.#table.all().map(({ bizName }) => bizName),
      ...this.#pending.keys(),
      ...this.#holders.names,
    ]);
    for (const claims of this.#claims.values()) for (const name of claims.keys()) names.add(name);
    const freeAt = Array.from(names, (name) => this.#holders.follow(name, this.#situation(name)));
    const againAt = Math.min(...freeAt, ...Array.from(names, (name) => this.#advance(name)));
    if (againAt < Infinity)
      this.#timer = setTimeout(() => this.reconcile(), Math.min(againAt - performance.now() + 1, stableMs));
    this.#probes.follow(this.#allClaims().filter((claim) => claim.probing.probes && this.#runningFor(claim)));
    for (const [uid, claims] of this.#claims) this.#report(uid, [...claims.values()]);
    for (const [uid, { claims }] of this.#removals.leaving) this.#reportLeaving(uid, claims);
    this.#changes.notify();
  }

  #allClaims(): Claim[] {
    return [...this.#claims.values()].flatMap((claims) => [...claims.values()]);
  }

  #situation(name: string): Situation {
    const { owners } = this.#services;
    const claims = [...this.#claims.values()].flatMap((ofPod) => ofPod.get(name) ?? []);
    const present = this.#table.named(name).map((module) => {
      const message = this.#removals.whyUnhealthy(module);
      return message ? { ...module, state: "BROKEN", reason: "CrashLoopBackOff", message } : module;
    });
    // A module that shows during our install may be its jar's, under another version. The answer tells.
    const sender = this.#pending.get(name)?.claim;
    const now = performance.now();
    const keptFor = this.#holders.of(name, now);
    const barred = barredClaims(claims, present, (module) => owners.of(module) ?? (sender && {}), keptFor);
    return {
      claims: claims.filter((claim) => !barred.has(claim)),
      barred,
      present,
      isOurs: (module) => owners.of(module) !== undefined,
      removableAt: (module) => {
        const { released, since } = this.#removals.of(module);
        return released ? 0 : this.#services.orphanDueAt(module, since);
      },
      now,
    };
  }

  #runningFor(claim: Claim): ModuleState | undefined {
    const { barred, present } = this.#situation(claim.request.bizName);
    const own = barred.has(claim) ? undefined : moduleOf(claim, present);
    return own?.state === "ACTIVATED" ? own : undefined;
  }

  /** Gives the time at which to look again. */
  #advance(name: string): number {
    const situation = this.#situation(name);
    const { claims, present, now } = situation;
    for (const claim of claims) {
      if (claim.attempts === 0 && hasTwin(claim, claims)) claim.isStale = true;
      const own = moduleOf(claim, present);
      claim.version ??= own?.bizVersion;
      if (own?.state === "ACTIVATED") claim.failure = claim.lastEnd = undefined;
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
      if (!this.#services.owners.intend(claim, () => this.reconcile())) return Infinity;
      claim.isStale = false;
      claim.dueAt = now + backoffMs(retryBackoff, ++claim.attempts, 0);
      this.#send({ name: "installBiz", body: claim.request }, claim);
    } else {
      const { bizName, bizVersion } = step.uninstall;
      const removal = this.#removals.of(step.uninstall);
      if (removal.dueAt > now) return removal.dueAt;
      if (removal.attempts === 0) this.#removals.begin(step.uninstall);
      if (removal.attempts > 1 && !removal.failure) this.#removals.fail(step.uninstall, "the base does not confirm it");
      removal.dueAt = now + backoffMs(retryBackoff, ++removal.attempts, 0);
      this.#send({ name: "uninstallBiz", body: { bizName, bizVersion } });
    }
    return Infinity;
  }

  #send(command: BaseCommand & { body: BizRef }, claim?: Claim): void {
    const pending = { command, claim, until: Infinity };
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
        else if (!this.#services.signal.aborted) this.#removals.fail(command.body, messageOf(error));
        sent(0);
      },
    );
  }

  /** A Java module has failed a probe. That says nothing of it while its whole base is silent. */
  #restart(claim: Claim, kind: ProbeKind): void {
    const { isReachable, owners, event } = this.#services;
    const { bizName: container } = claim.request;
    const module = this.#runningFor(claim);
    if (module && isReachable() && owners.of(module)) {
      const message = restartMessage(container, kind);
      for (const other of this.#situation(container).claims.filter((one) => moduleOf(one, [module]))) {
        other.failure = { reason: "CrashLoopBackOff", message };
        other.dueAt = performance.now() + backoffMs(retryBackoff, other.attempts, 0);
        event(other.uid, { type: "Normal", reason: "Killing", message, container });
      }
      this.#removals.of(module).unhealthy = message;
    } else if (module && isReachable()) {
      const message = `The module has failed its ${kind} probe, and is not restarted: farlet did not install it.`;
      event(claim.uid, { type: "Warning", reason: "Unhealthy", message, container });
    }
    this.reconcile();
  }

  /** Those of the first list have been passed on by whoever served the base before. */
  #passOnEvents(claim: Claim, isFirst: boolean): void {
    const { bizName: container } = claim.request;
    for (const { time, ...event } of moduleOf(claim, this.#table.named(container))?.events ?? []) {
      if (time <= (claim.eventsUpTo ?? 0)) continue;
      claim.eventsUpTo = time;
      if (!isFirst) this.#services.event(claim.uid, { ...event, container });
    }
  }

  /** A module is what its manifest says, so an image that holds another would be installed for ever. */
  #checkManifest(claim: Claim, installed: ModuleState): void {
    const { bizName, bizUrl } = claim.request;
    if (installed.bizName === bizName) claim.version ??= installed.bizVersion;
    if (installed.bizName === bizName && installed.bizVersion === claim.version) return;
    const wanted = `${bizName}:${claim.version ?? "any version"}`;
    this.#removals.of(installed).released = true;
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

  /** A pod that is leaving shows nothing new, unless its module stays. */
  #reportLeaving(uid: string, claims: Claim[]): void {
    if (!claims.some((claim) => this.#removals.failureOf(claim))) return;
    this.#report(uid, claims, (claim) => {
      const facts = containerFacts(claim, this.#situation(claim.request.bizName));
      const waiting = this.#removals.failureOf(claim);
      return { ...facts, ...(waiting && !facts.state.running && { state: { waiting } }), ready: false };
    });
  }

  #report(
    uid: string,
    claims: Claim[],
    factsOf = (claim: Claim): ContainerFacts => containerFacts(claim, this.#situation(claim.request.bizName)),
  ): void {
    // The core says why such a pod waits.
    if (claims.some(({ isUnresolved, facts }) => isUnresolved && !facts)) return;
    let changed = false;
    const containers = claims.map((claim) => {
      const facts = factsOf(claim);
      changed ||= !claim.isReported || !isDeepStrictEqual(facts, claim.facts);
      claim.isReported = true;
      return [claim.request.bizName, (claim.facts = facts)] as const;
    });
    if (changed) this.#services.report(uid, Object.fromEntries(containers));
  }
}
