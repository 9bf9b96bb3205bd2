import { isDeepStrictEqual } from "node:util";
import { childController, untilAborted } from "../async/abort.ts";
import { backoffMs, sleep } from "../async/time.ts";
import type { ProviderConfig } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import { asLabelValue } from "../kube/api/names.ts";
import { hostProvider, type HostServices } from "./provider-host.ts";

interface Hosted {
  entry: ProviderConfig;
  stop: AbortController;
  /** Resolves once its node is announced, or its first start has failed. */
  tried: Promise<void>;
  ended: Promise<void>;
}

/** The entries that `farlet peer` adds and `farlet unpeer` removes. One that fails is started again, and ends no other. */
export class PeeredEntries {
  readonly #servicesOf: (entry: ProviderConfig) => HostServices;
  readonly #hosted = new Map<string, Hosted>();

  constructor(servicesOf: (entry: ProviderConfig) => HostServices) {
    this.#servicesOf = servicesOf;
  }

  /** Resolves once each has been tried. Never rejects. */
  get tried(): Promise<unknown> {
    return Promise.all(Array.from(this.#hosted.values(), ({ tried }) => tried));
  }

  /** One whose keys have changed is started anew. Its pods go on running, as do those of one that is taken out. */
  async follow(entries: readonly ProviderConfig[]): Promise<void> {
    for (const [node, { entry, stop, ended }] of this.#hosted) {
      if (entries.some((one) => isDeepStrictEqual(one, entry))) continue;
      stop.abort();
      await ended;
      this.#hosted.delete(node);
    }
    for (const entry of entries.filter(({ node }) => !this.#hosted.has(node))) {
      const services = this.#servicesOf(entry);
      const stop = childController(services.signal);
      let onTried = (): void => {};
      const tried = new Promise<void>((resolve) => (onTried = resolve));
      const ended = keepHosting(entry, { ...services, signal: stop.signal }, onTried).finally(onTried);
      this.#hosted.set(entry.node, { entry, stop, tried, ended });
    }
  }
}

async function keepHosting(entry: ProviderConfig, services: HostServices, onTried: () => void): Promise<void> {
  const log = services.log.child({ provider: entry.node });
  let told: string | undefined;
  for (let attempt = 1; !services.signal.aborted; attempt++) {
    const life = childController(services.signal);
    const tasks: Promise<void>[] = [];
    const background = (task: Promise<void>): void =>
      void tasks.push(task.catch((error: unknown) => life.abort(error)));
    const replica = services.replica.within({ signal: life.signal, background });
    background(hostProvider(entry, { ...services, replica, signal: life.signal }).then(onTried));
    await untilAborted(life.signal);
    // A task that ends may have begun another.
    while (tasks.length > 0) await tasks.pop();
    replica.forget(entry.node);
    services.backends.delete(asLabelValue(entry.node));
    if (services.signal.aborted) return;
    const error = messageOf(life.signal.reason);
    if (error !== told) log.warn({ error }, "cannot run a peered entry; retrying");
    told = error;
    await sleep(backoffMs({ initialMs: 500, maxMs: 10_000 }, attempt), services.signal);
  }
}
