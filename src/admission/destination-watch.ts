import type { ProviderConfig } from "../config/config.ts";
import { asLabelValue } from "../kube/api/names.ts";
import { entryLabel } from "../kube/api/nodes.ts";
import * as resources from "../kube/api/resources.ts";
import type { Namespace, Node } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { Informer } from "../kube/runtime/informer.ts";
import { usualTaint } from "../kubelet/node/node-object.ts";
import type { Logger } from "../telemetry/log.ts";
import {
  candidateOf,
  destinationNames,
  destinationOf,
  namespaceLabel,
  type Candidate,
  type Destination,
  type Entry,
} from "./destination.ts";

/** Follows this farlet's nodes, and the namespaces that name them. */
export class DestinationWatch {
  readonly #client: KubeClient;
  #entries: Entry[] = [];
  readonly #candidates = new Map<string, Candidate>();
  readonly #nodes: Informer<Node>;
  readonly #namespaces: Informer<Namespace>;

  /** `onNames` is called when `names` may have changed. */
  constructor(client: KubeClient, log: Logger, providers: readonly ProviderConfig[], onNames: () => void) {
    this.#client = client;
    this.setProviders(providers);
    this.#namespaces = new Informer(client, resources.namespaces, { labelSelector: namespaceLabel, log });
    this.#nodes = new Informer(client, resources.nodes, {
      // Those of any entry, since entries come and go.
      labelSelector: entryLabel,
      transform: ({ metadata, spec }) => ({ metadata, spec }),
      log,
      onChange: (node, previous) => {
        this.#candidates.set(node.metadata?.name ?? "", candidateOf(node));
        if (!previous) onNames();
      },
      onDelete: (node) => {
        this.#candidates.delete(node.metadata?.name ?? "");
        onNames();
      },
    });
  }

  setProviders(providers: readonly ProviderConfig[]): void {
    this.#entries = providers.map(({ node, taints, provider }) => ({
      name: asLabelValue(node),
      taints: taints ?? [usualTaint(provider.type)],
    }));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#nodes.run(signal), this.#namespaces.run(signal)]);
  }

  async names(): Promise<string[]> {
    await this.#nodes.synced;
    const isOurs = ({ labels }: Candidate): boolean => this.#entries.some(({ name }) => name === labels[entryLabel]);
    return destinationNames(this.#entries, [...this.#candidates.values()].filter(isOurs));
  }

  async of(name: string, signal: AbortSignal): Promise<Destination | undefined> {
    await this.#nodes.synced;
    const lookUp = (namespace: Namespace | undefined): Destination | undefined =>
      destinationOf(namespace?.metadata?.labels?.[namespaceLabel] ?? "", this.#entries, [...this.#candidates.values()]);
    // The API server calls only for our namespaces, so a miss means that the watch is behind.
    return (
      lookUp(this.#namespaces.get({ name })) ??
      lookUp(await this.#client.find(resources.namespaces, { name }, { signal }))
    );
  }
}
