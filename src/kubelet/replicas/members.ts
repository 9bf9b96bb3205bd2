import { Changes } from "../../async/changes.ts";
import { sleep } from "../../async/time.ts";
import { shortHash } from "../../data/hash.ts";
import { ignoreNotFound, isNotFound } from "../../kube/api/errors.ts";
import { asLabelValue } from "../../kube/api/names.ts";
import { managedByFarlet } from "../../kube/api/owners.ts";
import { leases, type ObjectRef } from "../../kube/api/resources.ts";
import { microTimestamp } from "../../kube/api/time.ts";
import type { Lease } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { FailureLog } from "../../kube/runtime/failure-log.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import { nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import type { Logger } from "../../telemetry/log.ts";
import { messagesAnnotation, Outbox, readMessages } from "./messages.ts";

export interface MembersOptions {
  client: KubeClient;
  /** The entry's name, as a label's value. */
  group: string;
  /** Only those that agree on it are members. */
  scope?: string;
  identity: string;
  durationMs: number;
  log: Logger;
  signal: AbortSignal;
  /** One has come or gone, or has changed its word on whether it can serve. */
  onChange(): void;
  onMessage(node: string, message: string): void;
}

interface Member {
  identity: string;
  at: number;
  durationMs: number;
  /** We have seen it write. One that was only listed may be long dead. */
  isProven: boolean;
  /** Undefined until it has said. */
  canServe: boolean | undefined;
}

export const memberLabel = "farlet.io/replica-of";
const canServeAnnotation = "farlet.io/can-serve";
/** However many messages there are, they cost one write in this time. */
const messageGapMs = 1000;

/** The replicas of one entry of the configuration. Each shows itself, and sends its messages, on a Lease of its own. */
export class Members {
  readonly #options: MembersOptions;
  readonly #group: string;
  readonly #ref: ObjectRef;
  readonly #informer: Informer<Lease>;
  /** By the name of their Lease. */
  readonly #others = new Map<string, Member>();
  readonly #outbox = new Outbox();
  readonly #changes = new Changes();
  #canServe: boolean | undefined;

  constructor(options: MembersOptions) {
    const { client, scope, identity, log } = options;
    const group = (this.#group =
      scope === undefined ? options.group : asLabelValue(`${options.group}.${shortHash(scope)}`));
    const name = `farlet-replica-${shortHash(`${group} ${identity}`, 16)}`;
    this.#options = options;
    this.#ref = { namespace: nodeLeaseNamespace, name };
    this.#informer = new Informer(client, leases, {
      namespace: nodeLeaseNamespace,
      labelSelector: `${memberLabel}=${group}`,
      log,
      onChange: (lease) => this.#observe(lease),
      onDelete: ({ metadata }) => this.#others.delete(metadata?.name ?? "") && options.onChange(),
    });
  }

  get synced(): Promise<void> {
    return this.#informer.synced;
  }

  /** The others that have renewed lately. */
  get alive(): Pick<Member, "identity" | "isProven" | "canServe">[] {
    return [...this.#others.values()].filter(({ at, durationMs }) => performance.now() - at < durationMs / 2);
  }

  show(canServe: boolean): void {
    this.#canServe = canServe;
    this.#changes.notify();
  }

  /** Replaces a message for that node that is still waiting. */
  send(node: string, message: string): void {
    if (this.#others.size === 0) return;
    this.#outbox.put(node, message);
    this.#changes.notify();
  }

  /** Resolves once the signal has aborted and our Lease is deleted. */
  async run(): Promise<void> {
    const { client, durationMs, log, signal } = this.#options;
    const failures = new FailureLog(client, log, "show this replica to the others");
    const watching = this.#informer.run(signal);
    while (!signal.aborted) {
      const dueAt = performance.now() + durationMs / 4;
      const shown = this.#canServe;
      await this.#renew()
        .then(() => this.#deleteExpired())
        .then(
          () => failures.recovered(),
          (error: unknown) => signal.aborted || failures.failed(error),
        );
      await sleep(Math.min(messageGapMs, durationMs / 4), signal);
      await this.#changes.until(() => !this.#outbox.isEmpty || this.#canServe !== shown, dueAt, signal);
    }
    failures.close();
    await Promise.allSettled([watching, client.delete(leases, this.#ref, { priority: "heartbeat", timeoutMs: 2000 })]);
  }

  async #renew(): Promise<void> {
    const { client, identity, durationMs, signal } = this.#options;
    const request = { signal, priority: "heartbeat", timeoutMs: Math.max(2000, durationMs / 4) } as const;
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(durationMs / 1000),
      renewTime: microTimestamp(Date.now()),
    };
    const canServe = this.#canServe?.toString();
    const annotations = { [messagesAnnotation]: this.#outbox.take() ?? null, [canServeAnnotation]: canServe ?? null };
    try {
      await client.patch(leases, this.#ref, { metadata: { annotations }, spec }, { ...request, type: "merge" });
    } catch (error) {
      if (!isNotFound(error)) throw error;
      const labels = { ...managedByFarlet, [memberLabel]: this.#group };
      const said = canServe === undefined ? undefined : { [canServeAnnotation]: canServe };
      await client.create(leases, { metadata: { ...this.#ref, labels, annotations: said }, spec }, request);
    }
  }

  /** One that lives after all makes its Lease again. */
  async #deleteExpired(): Promise<void> {
    const { client, signal } = this.#options;
    for (const [name, { at, durationMs }] of this.#others) {
      if (performance.now() - at < 2 * durationMs) continue;
      await client.delete(leases, { namespace: nodeLeaseNamespace, name }, { signal }).catch(ignoreNotFound);
    }
  }

  #observe({ metadata: { name = "", annotations } = {}, spec }: Lease): void {
    if (name === this.#ref.name || !spec?.holderIdentity) return;
    const isNews = this.#informer.hasSynced;
    const known = this.#others.get(name);
    const said = annotations?.[canServeAnnotation];
    const canServe = said === undefined ? undefined : said === "true";
    const durationMs = (spec.leaseDurationSeconds ?? 0) * 1000 || this.#options.durationMs;
    this.#others.set(name, {
      identity: spec.holderIdentity,
      at: performance.now(),
      durationMs,
      isProven: isNews,
      canServe,
    });
    if (!known || known.canServe !== canServe) this.#options.onChange();
    if (!isNews) return;
    for (const [node, message] of readMessages(annotations?.[messagesAnnotation]))
      this.#options.onMessage(node, message);
  }
}
