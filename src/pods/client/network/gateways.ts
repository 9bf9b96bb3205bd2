import { childController } from "../../../async/abort.ts";
import { sleep } from "../../../async/time.ts";
import * as resources from "../../../kube/api/resources.ts";
import type { KubeObject, Node } from "../../../kube/api/types.ts";
import { definitions, isServed } from "../../../kube/client/custom-resources.ts";
import { Informer } from "../../../kube/runtime/informer.ts";
import type { ProviderContext } from "../../../sdk/provider.ts";
import { podGateways, type PodGateway } from "../../protocol/gateway.ts";
import { isSameNetwork, networkPartOf } from "./ranges.ts";

type Context = Pick<ProviderContext, "client" | "log" | "signal">;

/** Changes that come together, as in a rollout, are told once. */
const gatherMs = 50;
const servedCheckMs = 500;

/** Follows the cluster's gateways and nodes. While the cluster has no gateway, it watches only for their kind. */
export class Gateways {
  /** Undefined until it is known. */
  found: { gateways: PodGateway[]; nodes: Node[] } | undefined;
  readonly #context: Context;
  readonly #onChange: () => void;
  #following: AbortController | undefined;
  #read: (() => Gateways["found"]) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
    const { client, log, signal } = context;
    const none = (): void => {
      this.#following?.abort();
      this.#following = undefined;
      this.#tell(() => ({ gateways: [], nodes: [] }));
    };
    const kind = new Informer<KubeObject>(client, definitions, {
      log,
      fieldSelector: `metadata.name=${podGateways.definition.metadata?.name}`,
      transform: () => ({}),
      onChange: () => void (this.#following ?? this.#follow((this.#following = childController(signal)).signal)),
      onDelete: none,
    });
    void kind.synced.then(() => this.#following ?? none());
    void kind.run(signal);
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { client, log } = this.#context;
    // A kind is served a moment after it is defined.
    while (!signal.aborted && !(await isServed(client, podGateways, signal).catch(() => false)))
      await sleep(servedCheckMs, signal);
    const changed = (): void => {
      if (!signal.aborted && gateways.hasSynced && nodes.hasSynced)
        this.#tell(() => ({ gateways: gateways.values(), nodes: nodes.values() }));
    };
    const handlers = { log, onChange: changed, onDelete: changed };
    const gateways: Informer<PodGateway> = new Informer(client, podGateways, handlers);
    const nodes: Informer<Node> = new Informer(client, resources.nodes, {
      ...handlers,
      transform: networkPartOf,
      onChange: (node, previous) => isSameNetwork(node, previous) || changed(),
    });
    for (const informer of [gateways, nodes]) {
      void informer.synced.then(changed);
      void informer.run(signal);
    }
  }

  #tell(read: () => Gateways["found"]): void {
    this.#read = read;
    if (this.#timer) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.found = this.#read?.();
      if (!this.#context.signal.aborted) this.#onChange();
    }, gatherMs);
  }
}
