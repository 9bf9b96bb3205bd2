import { controllerOf, EventRecorder, FailureLog, WorkQueue } from "../../../exports/kube.ts";
import { type ControllerContext, longestTimerMs, obtain, sleep, withDeadline } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { contextNameOf } from "../api/settings.ts";
import type { CollaSet, Stored } from "../api/types.ts";
import type { Options } from "../options.ts";
import type { Kind } from "../plan/view.ts";
import { RuleCalls } from "../rule-webhook/calls.ts";
import type { Updaters } from "../update/in-place-updater.ts";
import { Cache } from "./cache.ts";
import { ApiCluster } from "./cluster.ts";
import { Reconciler, type Services } from "./reconciler.ts";

/** Changes that come together are planned together. */
const gatherMs = 10;
/** An object that came and went while a watch was broken makes no event. */
const resyncMs = 60_000;

/** Decides who plans when, for one term. Its keys are `namespace/set`, and `namespace/` for all else. */
export class Dispatcher {
  readonly #context: ControllerContext<unknown>;
  readonly #cache: Cache;
  readonly #events: EventRecorder;
  readonly #services: Services;
  readonly #queue: WorkQueue<string>;
  readonly #failureLog: FailureLog;
  readonly #reconcilers = new Map<string, Reconciler>();
  /** By namespace, the passes that run or wait. */
  readonly #passes = new Map<string, Set<Promise<unknown>>>();
  #hasSynced = false;

  constructor(context: ControllerContext<Options>, updaters: Updaters) {
    const { client, log, options, signal } = context;
    this.#context = context;
    this.#cache = new Cache(client, log, (kind, object) => this.#hasSynced && this.#changed(kind, object));
    this.#events = new EventRecorder(client, { component: "collaset-controller", log });
    const calls = new RuleCalls(options.ruleWebhooks, signal, (namespace) => this.#wakeAll(namespace));
    this.#services = {
      cluster: new ApiCluster(context, this.#cache, this.#events, calls),
      updaters,
      log,
      now: Date.now,
    };
    this.#failureLog = new FailureLog(client, log, "sync CollaSets");
    this.#queue = new WorkQueue({
      name: "collaset",
      concurrency: 16,
      backoff: { initialMs: 100, maxMs: 15_000 },
      work: (key) => this.#sync(key),
      onError: (_, error) => this.#failureLog.failed(error),
    });
  }

  async run(leftOut: readonly Kind[]): Promise<void> {
    const { signal, begun } = this.#context;
    const { stores } = this.#cache;
    const informers = this.#cache.informers(leftOut);
    const loops = [this.#events.run(signal), this.#queue.run(signal), ...informers.map((one) => one.run(signal))];
    await withDeadline(longestTimerMs, signal, () => Promise.all(informers.map(({ synced }) => synced))).catch(
      () => {},
    );
    this.#hasSynced = true;
    if (!signal.aborted) begun();
    for (; !signal.aborted; await sleep(resyncMs, signal)) {
      const used = [stores.sets, stores.decorations, stores.rules, stores.jobs, stores.pods].flatMap(
        ({ namespaces }) => namespaces,
      );
      for (const namespace of new Set(used)) this.#wakeAll(namespace);
    }
    await Promise.all(loops);
    this.#failureLog.close();
  }

  /** Rules and decorations tie the sets of a namespace together. */
  #isCoupled(namespace: string): boolean {
    const { rules, decorations } = this.#cache.stores;
    return rules.has(namespace) || decorations.has(namespace);
  }

  #changed(kind: Kind, object: Stored): void {
    const { namespace, name } = object.metadata;
    const { sets, pods, jobs } = this.#cache.stores;
    if (namespace === undefined) {
      for (const one of kind === "namespaces" ? [name] : sets.namespaces) if (sets.has(one)) this.#wakeAll(one);
      return;
    }
    if (kind === "jobs") return this.#queue.addAfter(`${namespace}/`, gatherMs);
    if (jobs.has(namespace)) this.#queue.addAfter(`${namespace}/`, gatherMs);
    const controller = controllerOf(object);
    const owner =
      controller?.kind === collaSets.kind ? sets.informer.get({ namespace, name: controller.name }) : undefined;
    if (kind === "sets") this.#queue.addAfter(`${namespace}/${name}`, gatherMs);
    if (this.#isCoupled(namespace)) this.#wakeAll(namespace);
    else if (owner && owner.metadata.uid === controller?.uid)
      this.#queue.addAfter(`${namespace}/${controller.name}`, gatherMs);
    else if (kind === "sets") this.#queue.addAfter(`${namespace}/`, gatherMs);
    else if (kind === "contexts") this.#wakeAll(namespace, name);
    else if (sets.has(namespace) || pods.has(namespace)) this.#wakeAll(namespace);
  }

  /** With `context`, only the sets that use it. */
  #wakeAll(namespace: string, context?: string): void {
    const sets = this.#cache.stores.sets.list(namespace) as CollaSet[];
    const woken = sets.filter((set) => context === undefined || contextNameOf(set) === context);
    for (const name of ["", ...woken.map(({ metadata }) => metadata.name)])
      this.#queue.addAfter(`${namespace}/${name}`, gatherMs);
  }

  async #sync(key: string): Promise<{ againInMs: number } | void> {
    const [namespace = "", name = ""] = key.split("/");
    const reconciler = obtain(this.#reconcilers, key, () => new Reconciler(namespace, name, this.#services));
    const passes = this.#passes.get(namespace) ?? new Set();
    // Each must see what the one before has spent of a shared budget.
    const pass = Promise.allSettled(this.#isCoupled(namespace) ? [...passes] : []).then(() => reconciler.sync());
    this.#passes.set(namespace, passes.add(pass));
    const againAt = await pass.finally(() => {
      passes.delete(pass);
      if (passes.size === 0) this.#passes.delete(namespace);
    });
    this.#failureLog.recovered();
    if (reconciler.isIdle) this.#reconcilers.delete(key);
    if (againAt < Infinity) return { againInMs: Math.max(gatherMs, againAt - Date.now()) };
  }
}
