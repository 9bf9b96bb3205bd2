import { Informer, isForbidden, type Node, type Pod, resources } from "../../../exports/kube.ts";
import { messageOf } from "../../../exports/sdk.ts";
import { originLabel } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import type { Remote } from "../remote/remote.ts";
import type { Offer } from "./kinds.ts";
import { offerOf, tenancyOf, type PodRequests } from "./offer.ts";

/** Follows the remote's nodes, and what others' pods take of them. */
export class FreeCapacity {
  /** Why it is not known yet. */
  failure: string | undefined;
  /** Resolves once the first list of nodes has come, or was refused. */
  readonly nodesAnswered: Promise<unknown>;
  readonly #options: ClusterOptions;
  readonly #nodes: Informer<Node>;
  readonly #pods: Informer<Pod & { tenancy?: PodRequests }>;

  constructor({ client, log, origin, signal }: Remote, options: ClusterOptions, changed: () => void) {
    const onError = (error: unknown): void => {
      this.failure = messageOf(error);
      changed();
    };
    const handlers = { log, onChange: changed, onDelete: changed, onError };
    this.#options = options;
    let refused: (error: unknown) => void;
    this.#nodes = new Informer(client, resources.nodes, {
      ...handlers,
      onError: (error) => (onError(error), isForbidden(error) && refused(error)),
    });
    this.nodesAnswered = Promise.race([this.#nodes.synced, new Promise((resolve) => (refused = resolve))]);
    this.#pods = new Informer<Pod & { tenancy?: PodRequests }>(client, resources.pods, {
      shares: true,
      ...handlers,
      labelSelector: `${originLabel}!=${origin}`,
      fieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
      transform: ({ metadata: { name, namespace, uid }, spec }) => ({
        metadata: { name, namespace, uid },
        spec: { containers: [] },
        tenancy: tenancyOf(spec),
      }),
    });
    for (const informer of [this.#nodes, this.#pods]) {
      void informer.run(signal);
      void informer.synced.then(changed);
    }
  }

  get nodes(): Node[] {
    return this.#nodes.values();
  }

  offer(): Offer | undefined {
    if (!this.#nodes.hasSynced || !this.#pods.hasSynced) return undefined;
    this.failure = undefined;
    return offerOf(
      this.#nodes.values(),
      this.#pods.values().flatMap(({ tenancy }) => tenancy ?? []),
      this.#options,
    );
  }
}
