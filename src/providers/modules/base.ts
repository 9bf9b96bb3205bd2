import { isIP } from "node:net";
import {
  type BaseCommand,
  type BaseReport,
  type BizRef,
  childController,
  messageOf,
  type PodEvent,
  type ProviderContext,
  sleep,
  type TunnelSender,
} from "../../exports/sdk.ts";
import { BaseModules } from "./base-modules.ts";
import { describeBase, nodeNameOf, type BaseRecord } from "./base-node.ts";
import type { Baseline } from "./baseline.ts";
import { TokenRefusedError } from "./http-tunnel.ts";
import type { LedgerStore } from "./ledger-store.ts";
import { keyOf } from "./module-table.ts";
import type { ModulesOptions } from "./options.ts";
import { Owners } from "./owners.ts";

export interface BaseServices {
  context: ProviderContext<ModulesOptions>;
  senders: ReadonlyMap<string, TunnelSender>;
  baselineOf(identity: string): Baseline;
  ledgers: LedgerStore;
  nodeEvent(node: string, event: PodEvent): void;
  died(base: Base): void;
}

const maxRefusals = 6;
const replyMs = 10_000;
/** Pods for a baseline come after the Node, a change of replicas and the scheduler. */
const baselinePatience = 4;

/** One base. While its node is ours we keep its modules, and judge whether it lives, by our clock alone. */
export class Base {
  readonly node: string;
  record: BaseRecord;
  /** Set while this farlet serves the node. */
  modules: BaseModules | undefined;
  /** Its last heartbeat, if that came while the node was not ours. It counts should the node become ours soon. */
  overheard: { record: BaseRecord; at: number } | undefined;
  readonly #services: BaseServices;
  readonly #alive: AbortController;
  #heardAt = performance.now();
  #silent = false;
  /** Our own end of the tunnel has been down since the last verdict. */
  #wasCutOff = false;
  #lastError: string | undefined;
  /** How many more queries it may refuse. A few follow from a restart that we have not heard of yet. */
  #refusalsLeft: number;
  #timer: NodeJS.Timeout | undefined;
  #term: AbortSignal | undefined;
  /** A base that hangs has one of each query under way. */
  readonly #asking = new Map<string, { again: boolean }>();

  /** `isFresh` says that the record is of a heartbeat, and not from a Node, where it may be of an earlier start. */
  constructor(
    record: BaseRecord,
    { isSilent, isFresh }: { isSilent: boolean; isFresh: boolean },
    services: BaseServices,
  ) {
    const { options, signal } = services.context;
    this.node = nodeNameOf(record.baseMetadata.identity, options.env);
    this.record = record;
    this.#services = services;
    this.#alive = childController(signal);
    this.#alive.signal.addEventListener("abort", () => clearTimeout(this.#timer));
    this.#silent = isSilent;
    this.#refusalsLeft = isFresh ? 1 : maxRefusals;
    this.#announce();
  }

  get isOurs(): boolean {
    return this.#services.context.holds(this.node);
  }

  get isReachable(): boolean {
    return !this.#silent;
  }

  /** Whether a heartbeat is another base's. An identity passes on only once its base has stopped answering. */
  isRivalledBy({ tunnel, source, port }: BaseRecord): boolean {
    const { record } = this;
    const hasMoved = tunnel !== record.tunnel || source !== record.source;
    return !this.#silent && (hasMoved || (port !== record.port && this.isOurs && !this.#lastError));
  }

  get sender(): TunnelSender {
    const sender = this.#services.senders.get(this.record.tunnel);
    if (!sender) throw new Error(`the tunnel ${this.record.tunnel} is not configured`);
    return sender;
  }

  /** Takes what the node's holder has written. */
  follow(record: BaseRecord, isSilent: boolean): void {
    [this.record, this.#silent] = [record, isSilent];
    this.#announce();
  }

  heartbeat(record: BaseRecord): void {
    if (record.state !== "activated") return this.end("it said goodbye");
    this.#update(record);
    this.#heard();
    // Such a base beats whenever a module has changed. Any other may have opened its port only after its first beat.
    if (record.runtime || this.#lastError) this.ask("queryAllBiz");
  }

  take(report: BaseReport, askedAt?: number): void {
    if (report.kind === "baseline") {
      this.#services.baselineOf(this.record.baseMetadata.identity).busyUntil = 0;
      return this.ask("queryAllBiz");
    }
    if (!this.isOurs) return;
    if (report.kind === "health") {
      if (!report.activated) return this.end("it is not activated");
      this.#update({ capacity: report.capacity, allocatable: report.allocatable });
      return this.#heard();
    }
    if (this.#term?.aborted !== false) return;
    const moment = { time: report.time, askedAt, now: performance.now() };
    if (report.kind === "list") this.modules?.takeList(report.modules, moment);
    else this.modules?.takeOperation(report, moment);
  }

  /** Polls the base and keeps its modules until the signal aborts. */
  async serve(term: AbortSignal, podsKnown: Promise<void>): Promise<void> {
    const { context } = this.#services;
    const { pollInterval, orphanGrace, unreachableAfter, ownsBases } = context.options;
    const { identity } = this.record.baseMetadata;
    const baselineWith = (module: BizRef): Baseline | undefined =>
      [this.#services.baselineOf(identity)].find((baseline) => baseline.has(keyOf(module)));
    const owners = new Owners({
      ownsBase: ownsBases,
      isNodeBase: () => this.record.runtime !== undefined,
      takeBaseline: () => this.#services.baselineOf(identity).take(),
      leftAlone: (module) =>
        context.log.info({ node: this.node, module: keyOf(module) }, "leaving a module that farlet did not install"),
    });
    const modules = (this.modules = new BaseModules({
      send: (command) =>
        command.name === "queryAllBiz" ? Promise.resolve(this.ask(command.name)) : this.#send(command, term),
      isReachable: () => this.isReachable,
      address: () => this.record.source ?? (isIP(this.record.localIP) ? this.record.localIP : undefined),
      owners,
      report: (uid, containers) => context.report(uid, { containers, podIPs: [this.#address()] }),
      event: context.event,
      record: (module, uids, event) => this.#record(module, uids, event),
      orphanDueAt: (module, since) => since + orphanGrace * (baselineWith(module) ? baselinePatience : 1),
      nameKeptMs: orphanGrace,
      installDueAt: (module) => baselineWith(module)?.busyUntil ?? 0,
      replyMs,
      signal: term,
    }));
    // It has the whole of its time to be heard by us.
    this.#heardAt = performance.now() - (this.#silent ? unreachableAfter : 0);
    this.#watchSilence();
    owners.kept = await this.#services.ledgers.open(this.node, term);
    // Until then, every module would look like one that no pod wants.
    await podsKnown;
    if (!term.aborted) this.#term = term;
    for (let soonMs = 250; !term.aborted; soonMs *= 2) {
      this.#wasCutOff ||= this.#isCutOff();
      this.ask("health");
      this.ask("queryAllBiz");
      await sleep(modules.isListed ? pollInterval : Math.min(soonMs, pollInterval), term);
    }
    if (this.modules === modules) this.modules = undefined;
  }

  ask(name: "health" | "queryAllBiz"): void {
    const term = this.#term;
    const underWay = this.#asking.get(name);
    if (underWay) underWay.again = true;
    if (underWay || !term || term.aborted) return;
    const asking = { again: false };
    this.#asking.set(name, asking);
    void this.#send({ name, body: {} }, term)
      .then(
        () => this.#countRefusal(undefined),
        (error: unknown) => this.#countRefusal(error),
      )
      .then((error) => {
        if (error && error !== this.#lastError && !term.aborted)
          this.#services.context.log.debug({ node: this.node, error }, "cannot ask a base");
        this.#lastError = error;
        this.#asking.delete(name);
        if (asking.again) this.ask(name);
      });
  }

  #record(module: BizRef, uids: string[], event: PodEvent): void {
    const { context } = this.#services;
    const fields = { node: this.node, module: keyOf(module), detail: event.message };
    if (event.type === "Normal") context.log.info(fields, "uninstalling a module");
    else context.log.warn(fields, "cannot uninstall a module");
    for (const uid of uids) context.event(uid, event);
    if (uids.length === 0) this.#services.nodeEvent(this.node, event);
  }

  /** Gives the error's message. */
  #countRefusal(error: unknown): string | undefined {
    const wasRefusing = this.#refusalsLeft <= 0;
    if (error === undefined) this.#refusalsLeft = maxRefusals;
    else if (error instanceof TokenRefusedError) this.#refusalsLeft--;
    if (wasRefusing !== this.#refusalsLeft <= 0) this.#announce();
    return error === undefined ? undefined : messageOf(error);
  }

  async #send(command: BaseCommand, term: AbortSignal): Promise<void> {
    if (!this.isOurs) throw new Error("the node has passed to another replica");
    // A heartbeat may have changed the base since the request was made.
    if ("envs" in command.body && !this.record.runtime) throw new Error("the base is no Node.js base any more");
    const askedAt = performance.now();
    const report = await this.sender.send(this.record, command, term);
    if (report && !term.aborted) this.take(report, askedAt);
  }

  #address(): string {
    const { localIP, source = "127.0.0.1" } = this.record;
    return isIP(localIP) ? localIP : source;
  }

  #update(change: Partial<BaseRecord>): void {
    const before = JSON.stringify(this.record);
    this.record = { ...this.record, ...change };
    if (JSON.stringify(this.record) !== before) this.#announce();
  }

  #announce(): void {
    const { setNode, options } = this.#services.context;
    const silence = `The base has not been heard for ${options.unreachableAfter / 1000} s${this.#lastError ? `: ${this.#lastError}` : "."}`;
    const description = describeBase(this.record, options.env, this.#silent ? silence : undefined);
    if (this.#refusalsLeft <= 0)
      description.notReady ??= { reason: "TokenRefused", message: new TokenRefusedError().message };
    if (!this.#alive.signal.aborted) setNode(description);
  }

  #heard(): void {
    this.#heardAt = performance.now();
    if (!this.#silent) return;
    this.#silent = false;
    this.#announce();
    this.#watchSilence();
    this.ask("queryAllBiz");
  }

  #isCutOff(): boolean {
    return this.#services.senders.get(this.record.tunnel)?.isConnected?.() === false;
  }

  #takeCutOff(): boolean {
    const was = this.#wasCutOff || this.#isCutOff();
    this.#wasCutOff = false;
    return was;
  }

  #watchSilence(): void {
    const { unreachableAfter, deadAfter } = this.#services.context.options;
    clearTimeout(this.#timer);
    if (this.#alive.signal.aborted) return;
    const dueAt = this.#heardAt + (this.#silent ? deadAfter : unreachableAfter);
    const judge = (): void => {
      if (!this.isOurs) return;
      const now = performance.now();
      // We were not listening ourselves, as after SIGSTOP, so the silence says nothing of the base.
      if (now - dueAt > unreachableAfter / 5)
        this.#heardAt = Math.max(this.#heardAt, now - (this.#silent ? unreachableAfter : 0));
      if (this.#takeCutOff()) this.#heardAt = Math.max(this.#heardAt, now - unreachableAfter);
      if (now - this.#heardAt >= deadAfter) return this.end("it has been silent for too long");
      if (now - this.#heardAt >= unreachableAfter && !this.#silent) {
        this.#silent = true;
        this.#announce();
      }
      this.#watchSilence();
    };
    this.#timer = setTimeout(judge, dueAt - performance.now() + 1);
  }

  /** Deletes the node if it is ours, and otherwise only forgets it. */
  end(why: string): void {
    if (this.#alive.signal.aborted) return;
    this.#alive.abort();
    if (this.isOurs) this.#services.context.log.info({ node: this.node, why }, "a base is gone");
    this.#services.context.removeNode(this.node);
    this.#services.died(this);
  }
}
