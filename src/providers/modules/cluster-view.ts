import { type Deployment, Informer, logRetry, type Node, resources, WorkQueue } from "../../exports/kube.ts";
import { allFinished, type BaseMetadata, type ProviderContext, withDeadline } from "../../exports/sdk.ts";
import { labelKeys } from "./base-node.ts";
import { baselineOf, peerReplicas, type BaselineModule } from "./deployments.ts";
import type { LedgerEntry } from "./ledger.ts";
import type { ModulesOptions } from "./options.ts";

const syncDeadlineMs = 10_000;
/** Bases often come and go together. */
const batchMs = 100;

/** The env's module Deployments and its bases' Nodes. It keeps the replicas of the peers among the former. */
export class ClusterView {
  readonly #context: ProviderContext<ModulesOptions>;
  readonly #nodes: Informer<Node>;
  readonly #deployments: Informer<Deployment>;

  constructor(context: ProviderContext<ModulesOptions>, onNode: (name: string) => void) {
    const { client, log, signal, options } = context;
    this.#context = context;
    const queue = new WorkQueue<"peers">({
      name: "module_peers",
      concurrency: 1,
      backoff: { initialMs: 250, maxMs: 30_000 },
      work: () => this.#scalePeers(),
      onError: (_, error, failures) => logRetry(log, {}, "cannot scale a peer Deployment", error, failures),
    });
    const changed = (): void => (options.peerReplicas ? queue.addAfter("peers", batchMs) : undefined);
    const inEnv = `${labelKeys.env}=${options.env}`;
    const watch = { log, onChange: changed, onDelete: changed };
    const nodeChanged = ({ metadata }: Node): void => {
      changed();
      onNode(metadata?.name ?? "");
    };
    this.#nodes = new Informer(client, resources.nodes, {
      log,
      onChange: nodeChanged,
      onDelete: nodeChanged,
      labelSelector: `${inEnv},${labelKeys.component}=vnode`,
    });
    this.#deployments = new Informer(client, resources.deployments, { ...watch, labelSelector: inEnv });
    for (const part of [queue, this.#nodes, this.#deployments]) void part.run(signal);
  }

  node(name: string): Node | undefined {
    return this.#nodes.get({ name });
  }

  async nodes(): Promise<Node[]> {
    await withDeadline(Infinity, this.#context.signal, () => this.#nodes.synced);
    return this.#nodes.values();
  }

  async baselineFor(base: BaseMetadata, held: LedgerEntry[]): Promise<BaselineModule[]> {
    await withDeadline(syncDeadlineMs, this.#context.signal, () => this.#deployments.synced);
    return baselineOf(this.#served(), base, held);
  }

  /** A baseline runs code on a base, so it must not come from a namespace whose pods may not. */
  #served(): Deployment[] {
    const { namespaces } = this.#context;
    return this.#deployments.values().filter(({ metadata }) => namespaces?.includes(metadata?.namespace ?? "") ?? true);
  }

  async #scalePeers(): Promise<void> {
    const { client, signal } = this.#context;
    const nodes = await this.nodes();
    await allFinished(
      this.#served().map(async (deployment) => {
        const { namespace, name = "", resourceVersion } = deployment.metadata ?? {};
        const replicas = peerReplicas(deployment, nodes);
        if (replicas === undefined || replicas === deployment.spec?.replicas) return;
        const patch = { metadata: { resourceVersion }, spec: { replicas } };
        await client.patch(resources.deployments, { namespace, name }, patch, {
          type: "merge",
          subresource: "scale",
          signal,
        });
      }),
    );
  }
}
