import { childController } from "../../async/abort.ts";
import * as resources from "../../kube/api/resources.ts";
import type { EndpointSlice } from "../../kube/api/types.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import type { ProviderContext } from "../../sdk/provider.ts";

type Context = Pick<ProviderContext, "client" | "log" | "namespaces" | "signal">;

/** Gets the slice that has changed or gone, or nothing when a list has come or a call has failed. */
type Listener = (slice?: EndpointSlice) => void;

/** One copy of the EndpointSlices of an entry's namespaces, which is kept for as long as anyone follows it. */
export class SliceWatch {
  /** One for each namespace, or for all. */
  informers: readonly Informer<EndpointSlice>[] = [];
  readonly #context: Context;
  readonly #listeners = new Set<Listener>();
  #stop: AbortController | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  follow(listener: Listener): void {
    this.#listeners.add(listener);
    if (this.#stop) return;
    const { client, log, namespaces = [undefined] } = this.#context;
    const { signal } = (this.#stop = childController(this.#context.signal));
    const tell: Listener = (slice) => {
      for (const one of this.#listeners) one(slice);
    };
    const options = { log, fromWatchCache: true, shares: true, onChange: tell, onDelete: tell, onError: () => tell() };
    this.informers = namespaces.map((namespace) => {
      const informer = new Informer(client, resources.endpointSlices, { ...options, namespace });
      void informer.synced.then(() => tell());
      void informer.run(signal);
      return informer;
    });
  }

  unfollow(listener: Listener): void {
    if (!this.#listeners.delete(listener) || this.#listeners.size > 0) return;
    this.#stop?.abort();
    [this.#stop, this.informers] = [undefined, []];
  }
}
