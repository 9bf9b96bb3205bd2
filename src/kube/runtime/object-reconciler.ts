import { sleep } from "../../async/time.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { Resource } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import type { KubeClient } from "../client/client.ts";
import { FailureLog } from "./failure-log.ts";
import { Informer } from "./informer.ts";
import { WorkQueue } from "./work-queue.ts";

export interface ObjectReconcilerOptions<T> {
  name: string;
  log: Logger;
  /** Makes the writes that `stored` needs, if any. A throw is logged and retried. */
  reconcile(this: void, stored: T | undefined, signal: AbortSignal): Promise<void>;
}

/** Two writers that disagree take turns no faster than this. */
const restMs = 500;

/** Keeps one cluster-wide object as it should be, whoever changes or deletes it. */
export class ObjectReconciler<T extends KubeObject> {
  /** Resolves once `reconcile` has succeeded. Never rejects. */
  readonly reconciled: Promise<void>;
  readonly #name: string;
  readonly #informer: Informer<T>;
  readonly #queue: WorkQueue<string>;

  constructor(client: KubeClient, resource: Resource<T>, { name, log, reconcile }: ObjectReconcilerOptions<T>) {
    const failures = new FailureLog(client, log, `keep the ${resource.kind} ${name}`);
    let onReconciled: () => void;
    this.reconciled = new Promise((resolve) => (onReconciled = resolve));
    this.#name = name;
    this.#informer = new Informer(client, resource, {
      fieldSelector: `metadata.name=${name}`,
      log,
      onChange: () => this.refresh(),
      onDelete: () => this.refresh(),
    });
    this.#queue = new WorkQueue({
      name: "kept_objects",
      concurrency: 1,
      backoff: { initialMs: restMs, maxMs: 30_000 },
      async work(_, signal): Promise<void> {
        await reconcile(await client.find(resource, { name }, { signal }), signal);
        failures.recovered();
        onReconciled();
        await sleep(restMs, signal);
      },
      onError: (_, error) => failures.failed(error),
    });
  }

  /** What is wanted may have changed. */
  refresh(): void {
    this.#queue.add(this.#name);
  }

  /** Never rejects. Resolves once the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    this.refresh();
    await Promise.all([this.#informer.run(signal), this.#queue.run(signal)]);
  }
}
