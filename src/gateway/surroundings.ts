import { podCIDRsOf } from "../kube/api/nodes.ts";
import * as resources from "../kube/api/resources.ts";
import type { Node, Pod } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { Informer } from "../kube/runtime/informer.ts";
import {
  isIPv4Range,
  isSameNetwork,
  networkPartOf,
  surveyServices,
  takenByHost,
  type Taken,
} from "../pods/client/network/ranges.ts";
import { podGateways, type PodGateway } from "../pods/protocol/gateway.ts";
import { hostNetwork } from "../site/host/identity.ts";
import type { Logger } from "../telemetry/log.ts";
import { hubsOf, type Hub } from "./hubs.ts";
import { addressesIn, podsOfNode } from "./node-pods.ts";
import type { GatewayOptions } from "./options.ts";

/** What a gateway knows of its cluster and its node. */
export class Surroundings {
  readonly #client: KubeClient;
  readonly #options: GatewayOptions;
  readonly #nodes: Informer<Node>;
  readonly #record: Informer<PodGateway>;
  readonly #pods: Informer<Pod> | undefined;
  #services: Taken[] = [];

  constructor(client: KubeClient, options: GatewayOptions, log: Logger, onChange: () => void) {
    this.#client = client;
    this.#options = options;
    const { node, podRanges } = options;
    const common = { log, onChange, onDelete: onChange, fromWatchCache: true };
    this.#nodes = new Informer(client, resources.nodes, {
      ...common,
      transform: networkPartOf,
      onChange: (node, previous) => isSameNetwork(node, previous) || onChange(),
    });
    this.#record = new Informer(client, podGateways, { ...common, fieldSelector: `metadata.name=${node}` });
    this.#pods = podRanges.length > 0 ? podsOfNode(client, node, log, onChange) : undefined;
  }

  /** Resolves once all is known, or the signal aborts. */
  async start(signal: AbortSignal): Promise<void> {
    const informers = [this.#nodes, this.#record, ...(this.#pods ? [this.#pods] : [])];
    await Promise.all(informers.map((informer) => Promise.race([informer.synced, informer.run(signal)])));
    this.#services = (await surveyServices(this.#client, signal)).taken;
  }

  get node(): Node {
    const { node: name } = this.#options;
    const node = this.#nodes.get({ name });
    if (!node) throw new Error(`the cluster has no node ${name}`);
    return node;
  }

  get record(): PodGateway | undefined {
    return this.#record.values()[0];
  }

  /** Empty where nodes follow their `podCIDR`. */
  get podAddresses(): string[] {
    return addressesIn(this.#pods);
  }

  /** The ranges or addresses of this node's pods. */
  get pods(): string[] {
    return this.#pods ? this.podAddresses : podCIDRsOf(this.node).filter(isIPv4Range);
  }

  get hubs(): Hub[] {
    const { hubRanges, podRanges } = this.#options;
    const taken = [...this.#services, ...podRanges.map((range) => ({ range, by: "the pods of real nodes" }))];
    return hubsOf(this.#nodes.values(), { hubRanges, taken, routed: takenByHost(hostNetwork()) });
  }
}
