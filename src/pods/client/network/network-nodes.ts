import { isDeepStrictEqual } from "node:util";
import type { NodeDescription, PodFacts, ProviderContext } from "../../../sdk/provider.ts";
import { networkNotReady } from "../../protocol/network.ts";
import { networkConditions, withAdvice } from "./conditions.ts";
import { rangesAnnotation } from "./ranges.ts";

type Marks = Pick<NodeDescription, "labels" | "annotations" | "conditions">;

export interface NetworkState {
  trouble: string | undefined;
  ranges: string[];
  ofGateways: Marks;
}

/** Says on an entry's nodes how its pod network stands. */
export class NetworkNodes {
  readonly #context: Pick<ProviderContext, "setNode" | "removeNode" | "log">;
  /** As their provider last described them. */
  readonly #nodes = new Map<string, NodeDescription>();
  /** Why pods wait for their network in their jobs, by UID. */
  readonly #inJobs = new Map<string, string>();
  #state: NetworkState | undefined;

  constructor(context: Pick<ProviderContext, "setNode" | "removeNode" | "log">) {
    this.#context = context;
  }

  get first(): string | undefined {
    return this.#nodes.keys().next().value;
  }

  set(node: NodeDescription): void {
    this.#nodes.set(node.name, node);
    this.#announce(node);
  }

  remove(name: string): void {
    this.#nodes.delete(name);
    this.#context.removeNode(name);
  }

  show(state: NetworkState): void {
    if (isDeepStrictEqual(state, this.#state)) return;
    if (state.trouble && state.trouble !== this.#state?.trouble)
      this.#context.log.warn({ error: withAdvice(state.trouble) }, "new pods wait for the pod network");
    this.#state = state;
    for (const node of this.#nodes.values()) this.#announce(node);
  }

  /** Takes each report of a job's pod, whose host may not allow what this one does. */
  observe(uid: string, { containers }: PodFacts): void {
    const waiting = Object.values(containers).find(({ state }) => state.waiting?.reason === networkNotReady);
    const message = waiting?.state.waiting?.message;
    if (message === this.#inJobs.get(uid)) return;
    if (message === undefined) this.#inJobs.delete(uid);
    else this.#inJobs.set(uid, message);
    for (const node of this.#nodes.values()) this.#announce(node);
  }

  #announce(node: NodeDescription): void {
    if (!this.#state) return this.#context.setNode(node);
    const { trouble, ranges, ofGateways } = this.#state;
    const [inJob] = this.#inJobs.values();
    const own = ranges.length > 0 && { [rangesAnnotation]: ranges.join(",") };
    this.#context.setNode({
      ...node,
      labels: { ...node.labels, ...ofGateways.labels },
      annotations: { ...node.annotations, ...ofGateways.annotations, ...own },
      conditions: [...(node.conditions ?? []), ...networkConditions(trouble, inJob), ...(ofGateways.conditions ?? [])],
    });
  }
}
