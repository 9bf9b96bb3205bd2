import { childController } from "../../../async/abort.ts";
import { obtain } from "../../../data/obtain.ts";
import type { Resource } from "../../../kube/api/resources.ts";
import type { KubeObject, Pod } from "../../../kube/api/types.ts";
import type { KubeClient } from "../../../kube/client/client.ts";
import { ObjectCache, type Subscriber } from "../../../kube/runtime/object-cache.ts";
import type { Logger } from "../../../telemetry/log.ts";
import { BoundToken, systemClock, type Clock, type Token, type TokenSpec } from "./bound-token.ts";

/** One pod's view of the API. The pod hears of each change to what it has read. */
export interface SourceReader {
  read<T extends KubeObject>(resource: Resource<T>, selection: { namespace?: string; name?: string }): Promise<T[]>;
  token(pod: Pod, wanted: TokenSpec): Promise<Token>;
}

interface Tokens {
  bySpec: Map<string, BoundToken>;
  stop: AbortController;
}

/** The watches and tokens that pods' resolvers use, held until the pod is released. */
export class PodSources {
  readonly #shared: { client: KubeClient; log: Logger; clock: Clock };
  readonly #objects: ObjectCache;
  readonly #tokens = new Map<Subscriber, Tokens>();
  readonly #released = new WeakSet<Subscriber>();
  #closed = false;

  constructor(client: KubeClient, log: Logger, clock = systemClock) {
    this.#shared = { client, log, clock };
    // Each change to a Service has every pod of its namespace work out the variables of them all.
    this.#objects = new ObjectCache(client, log, { pauseMsPerObject: 1 });
  }

  readerFor(subscriber: Subscriber): SourceReader {
    // A backend may keep its resolvers, and a late call must start nothing that no one would end.
    const check = (): void => {
      if (this.#closed || this.#released.has(subscriber)) throw new Error("the pod no longer runs here");
    };
    return {
      read: async (resource, selection) => {
        check();
        return this.#objects.read(subscriber, resource, selection);
      },
      token: async (pod, wanted) => {
        check();
        return this.#token(subscriber, pod, wanted).value();
      },
    };
  }

  /** Final: the subscriber reads nothing more. */
  release(subscriber: Subscriber): void {
    this.#released.add(subscriber);
    this.#objects.release(subscriber);
    this.#tokens.get(subscriber)?.stop.abort();
    this.#tokens.delete(subscriber);
  }

  close(): void {
    this.#closed = true;
    for (const subscriber of this.#tokens.keys()) this.release(subscriber);
    this.#objects.close();
  }

  #token(subscriber: Subscriber, pod: Pod, wanted: TokenSpec): BoundToken {
    const tokens = obtain(this.#tokens, subscriber, () => ({
      bySpec: new Map<string, BoundToken>(),
      stop: childController(),
    }));
    const key = JSON.stringify([wanted.audience, wanted.expirationSeconds]);
    const options = { ...this.#shared, signal: tokens.stop.signal, changed: () => subscriber.sourceChanged() };
    return obtain(tokens.bySpec, key, () => new BoundToken(pod, wanted, options));
  }
}
