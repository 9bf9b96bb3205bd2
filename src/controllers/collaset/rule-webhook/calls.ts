/** Puts plans' questions to the webhooks of rules. It only remembers replies, so after a crash it asks again. */

import { randomUUID } from "node:crypto";
import pLimit, { type LimitFunction } from "p-limit";
import { z } from "zod";
import { grouped, messageOf, obtain, sleep } from "../../../exports/sdk.ts";
import type { Destination } from "./destinations.ts";
import { exchange } from "./exchange.ts";
import { type Endpoint, type Question, type Reply, resourceOf, UnaskableError } from "./question.ts";

const retryMs = 5000;
/** Of a reply that no plan reads. Plans are made at least once a minute. */
const keptMs = 90_000;
/** In one namespace, so that its slow webhooks hold up no other's. */
const mostCallsAtOnce = 4;
const mostPodsInCall = 100;
const longestMessage = 200;

const verdict = z.object({
  success: z.boolean(),
  message: z.string().nullish(),
  finishedNames: z.array(z.string()).nullish(),
});
const firstAnswer = verdict.extend({
  poll: z.boolean().nullish(),
  async: z.boolean().nullish(),
  taskId: z.string().max(1024).nullish(),
  traceId: z.string().max(1024).nullish(),
});
const pollAnswer = verdict.extend({ finished: z.boolean().nullish(), stop: z.boolean().nullish() });

type Verdict = z.output<typeof verdict>;

interface Entry {
  reply?: Reply;
  /** It is in a call, or in the pause after one. */
  isBusy: boolean;
  readAt: number;
}

/** Questions to one rule. */
type Batch = readonly [Question, ...Question[]];

function worded(what: string, detail: string | null | undefined): string {
  const shown = detail?.slice(0, longestMessage).replace(/[\p{Cc}\p{Cs};]+/gu, " ");
  return `its webhook ${what}${shown ? ` (${shown})` : ""}`;
}

export class RuleCalls {
  readonly #listed: readonly Destination[];
  readonly #signal: AbortSignal;
  readonly #wake: (namespace: string) => void;
  readonly #entries = new Map<string, Entry>();
  readonly #limits = new Map<string, LimitFunction>();

  constructor(listed: readonly Destination[], signal: AbortSignal, wake: (namespace: string) => void) {
    [this.#listed, this.#signal, this.#wake] = [listed, signal, wake];
  }

  replyTo(key: string): Reply | undefined {
    const entry = this.#entries.get(key);
    if (!entry || this.#isStale(entry)) return undefined;
    entry.readAt = performance.now();
    return entry.reply;
  }

  ask(questions: readonly Question[]): void {
    for (const [key, entry] of this.#entries) if (this.#isStale(entry)) this.#entries.delete(key);
    const due = questions.filter(({ key }) => {
      const entry = obtain(this.#entries, key, (): Entry => ({ isBusy: false, readAt: performance.now() }));
      return !entry.isBusy && entry.reply?.outcome !== "Approved" && (entry.isBusy = true);
    });
    for (const same of grouped(due, ({ ruleKey }) => [ruleKey]).values()) {
      for (let first = same.shift(); first; first = same.shift())
        void this.#settle([first, ...same.splice(0, mostPodsInCall - 1)]);
    }
  }

  #isStale({ isBusy, readAt }: Entry): boolean {
    return !isBusy && performance.now() - readAt > keptMs;
  }

  async #settle(batch: Batch): Promise<void> {
    try {
      await this.#converse(batch);
    } catch (error) {
      const isForbidden = error instanceof UnaskableError;
      const isIgnored = !isForbidden && !this.#signal.aborted && batch[0].webhook.failurePolicy === "Ignore";
      const message = isForbidden ? error.message : worded("failed", messageOf(error));
      this.#note(batch, { outcome: isIgnored ? "Approved" : "Refused", message });
    }
    await sleep(retryMs, this.#signal);
    for (const { key } of batch) Object.assign(this.#entries.get(key) ?? {}, { isBusy: false });
    this.#wake(batch[0].pod.metadata.namespace);
  }

  async #converse(batch: Batch): Promise<void> {
    const [{ ruleName, stage, webhook }] = batch;
    const { poll } = webhook.clientConfig;
    const body = (): object => ({ traceId: randomUUID(), ruleName, stage, resources: batch.map(resourceOf) });
    const first = await this.#call(batch, firstAnswer, webhook.clientConfig, body);
    if (!first.success) return this.#conclude(batch, first, "Refused");
    if (!first.poll && !first.async) return this.#conclude(batch, first, "Approved");
    const task = first.taskId || first.traceId;
    if (!poll || !task) {
      const lack = poll ? "it gave no taskId" : "the rule has no clientConfig.poll";
      return this.#note(batch, { outcome: "Refused", message: worded("asks to be polled", lack) }, first);
    }
    this.#conclude(batch, first, "Pending");

    const url = new URL(poll.url);
    url.searchParams.set(poll.rawQueryKey || "task-id", task);
    const endsAt = performance.now() + poll.timeoutSeconds * 1000;
    let failure: Error | undefined;
    while (performance.now() < endsAt && !batch.every(({ key }) => this.#isApproved(key))) {
      await sleep(Math.min(poll.intervalSeconds * 1000, endsAt - performance.now()), this.#signal);
      this.#signal.throwIfAborted();
      try {
        const answer = await this.#call(batch, pollAnswer, { ...poll, url: url.href });
        if (answer.success && answer.finished) return this.#conclude(batch, answer, "Approved");
        if (answer.stop) return this.#conclude(batch, answer, "Refused");
        this.#conclude(batch, answer, "Pending");
        failure = undefined;
      } catch (error) {
        if (error instanceof UnaskableError) throw error;
        failure = error as Error;
      }
    }
    if (failure) throw failure;
    this.#note(batch, { outcome: "Refused", message: `its webhook did not finish in ${poll.timeoutSeconds} s` });
  }

  async #call<T>([{ pod }]: Batch, form: z.ZodType<T>, endpoint: Endpoint, body?: () => object): Promise<T> {
    const { namespace } = pod.metadata;
    const limit = obtain(this.#limits, namespace, () => pLimit(mostCallsAtOnce));
    try {
      const { data } = form.safeParse(await limit(() => exchange(endpoint, body?.(), this.#listed, this.#signal)));
      if (!data) throw new Error('its answer is no JSON such as {"success": true}');
      return data;
    } finally {
      if (limit.activeCount + limit.pendingCount === 0) this.#limits.delete(namespace);
    }
  }

  #isApproved(key: string): boolean {
    return this.#entries.get(key)?.reply?.outcome === "Approved";
  }

  #conclude(batch: Batch, answer: Verdict, outcome: Reply["outcome"]): void {
    const message = worded(outcome === "Pending" ? "is at work" : "refuses", answer.message);
    this.#note(batch, { outcome, message }, answer);
  }

  /** The pods that the answer names are approved, whatever becomes of the others. */
  #note(batch: Batch, reply: Reply, answer?: Verdict): void {
    for (const { key, pod } of batch) {
      const entry = this.#entries.get(key);
      if (!entry || this.#isApproved(key)) continue;
      entry.reply = answer?.finishedNames?.includes(pod.metadata.name) ? { ...reply, outcome: "Approved" } : reply;
    }
    this.#wake(batch[0].pod.metadata.namespace);
  }
}
