/** What a controller is to the rest of farlet. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { KubeClient } from "../kube/client/client.ts";
import type { Right } from "../kube/client/rights.ts";
import type { Term } from "../kube/runtime/leader.ts";
import type { Logger } from "../telemetry/log.ts";
import type { ControllerWebhook } from "./controller-webhook.ts";
import type { InstanceLookup } from "./provider/node.ts";

export type { InstanceLookup, InstanceState } from "./provider/node.ts";

export interface Controller<Options = unknown> {
  /** Its key under `controllers`. */
  readonly name: string;
  readonly options: StandardSchemaV1<unknown, Options>;
  /** The definitions of its custom resources, for `farlet manifests`. */
  readonly crds?: readonly object[];
  /** What it needs of the cluster beyond a Lease, events, and a watch of Nodes. */
  readonly rights: readonly Right[];
  /** What it checks or holds up, if the configuration has `admission`. */
  webhooks?(options: Options): ControllerWebhook[];
  /** The controllers of kube-controller-manager that must be off. */
  replaces?(options: Options): string[];
  /** What is amiss with these options, given the time between two heartbeats of this farlet's nodes. */
  warning?(options: Options, heartbeatMs: number): string | undefined;
  /** For `farlet doctor`, and may need an administrator's rights. `run` gives what it found, or throws what to mend. */
  readonly check?: { subject: string; run(options: Options, client: KubeClient, signal: AbortSignal): Promise<string> };
  /** Called each time that this replica is elected. Must settle once the term's signal aborts. A throw ends farlet. */
  run(context: ControllerContext<Options>): Promise<void>;
}

export interface ControllerContext<Options> extends Term {
  options: Options;
  client: KubeClient;
  log: Logger;
  /** The API server was away a moment ago, or an earlier term of this process was cut short. */
  isAfterOutage: boolean;
  /** Asks the providers and the extensions. */
  instanceOf: InstanceLookup;
  /** Says that it has caught up with the cluster. */
  begun(this: void): void;
}
