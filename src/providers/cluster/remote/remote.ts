import { ApiError, type KubeClient, type KubeObject, readClusterId } from "../../../exports/kube.ts";
import { type Cause, type Logger, messageOf, sleep } from "../../../exports/sdk.ts";
import { isOurs } from "./ownership.ts";

export interface RemoteSettings {
  client: KubeClient;
  origin: string;
  /** The namespaces that we may use, or undefined for all. */
  scope: readonly string[] | undefined;
  /** The cluster that the node's pods were sent to, if there were any. */
  id: string | undefined;
  unreachableAfterMs: number;
  log: Logger;
  signal: AbortSignal;
}

export const isHome = "is the home cluster itself: see kubeconfig and context";

export function anotherCluster({ server }: KubeClient): Error {
  return new Error(
    `${server.origin} is another cluster than the one that this node was made for: ` +
      "use that one's kubeconfig, or stop farlet and delete the Node",
  );
}

/** The other cluster: whether it answers, and whether it is still the same one. */
export class Remote {
  readonly client: KubeClient;
  readonly origin: string;
  readonly scope: readonly string[] | undefined;
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** The UID of its `kube-system` namespace, if we may read that. */
  id: string | undefined;
  /** Set while it cannot be used. */
  outage: Cause | undefined;
  readonly #unreachableAfterMs: number;

  constructor({ client, origin, scope, id, unreachableAfterMs, log, signal }: RemoteSettings) {
    [this.client, this.origin, this.scope, this.id, this.log, this.signal] = [client, origin, scope, id, log, signal];
    this.#unreachableAfterMs = unreachableAfterMs;
  }

  owns(object: KubeObject | undefined): boolean {
    return isOurs(this.origin, object);
  }

  /** Throws unless it answers now, as the cluster that it was. Another would look like one that has lost every pod. */
  async confirm(signal: AbortSignal = this.signal): Promise<void> {
    const options = { signal, priority: "heartbeat", timeoutMs: this.#unreachableAfterMs } as const;
    const id = await readClusterId(this.client, options).catch((error: unknown) => {
      // Only the API server gives that reason. A gateway's 403 is no sign of the cluster behind it.
      if (error instanceof ApiError && error.reason === "Forbidden") return this.id;
      throw error;
    });
    this.id ??= id;
    if (id !== this.id) throw anotherCluster(this.client);
  }

  /** Resolves after the first look, and keeps looking. A short gap is no outage, but for the first. */
  async follow(changed: () => void): Promise<void> {
    let answeredAt = -Infinity;
    const look = async (): Promise<void> => {
      const [before, id] = [this.outage?.message, this.id];
      const message = await this.confirm().then(() => undefined, messageOf);
      if (message === undefined) [answeredAt, this.outage] = [performance.now(), undefined];
      else if (performance.now() - answeredAt >= this.#unreachableAfterMs)
        this.outage = { reason: "RemoteUnreachable", message };
      if (!this.signal.aborted && (before !== this.outage?.message || id !== this.id)) changed();
    };
    await look();
    void (async (): Promise<void> => {
      while (!this.signal.aborted) await sleep(this.#unreachableAfterMs / 5, this.signal).then(look);
    })();
  }
}
