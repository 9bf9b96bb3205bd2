import { type Node, resources } from "../../exports/kube.ts";
import type { ControllerContext } from "../../exports/sdk.ts";
import type { Actions } from "./actions.ts";
import type { ClusterState } from "./cluster-state.ts";
import type { Monitor } from "./monitor.ts";
import type { LifecycleOptions } from "./options.ts";

/** What the loops of one term share. */
export interface Parts {
  context: ControllerContext<LifecycleOptions>;
  monitor: Monitor;
  state: ClusterState;
  actions: Actions;
  /** The nodes whose instance is known to be shut down. */
  shutDown: Set<string>;
  /** Has the node looked at again. */
  changed(this: void, node: string): void;
}

/** The watch may lag, and nothing is removed on its word alone. */
export function liveNode({ context: { client, signal } }: Parts, name: string): Promise<Node | undefined> {
  return client.find(resources.nodes, { name }, { signal });
}
