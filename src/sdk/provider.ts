/** The one interface that a backend implements. docs/guides/writing-a-provider.md walks through it. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Pod } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { Logger } from "../telemetry/log.ts";
import type { UsageContext, UsageTotal } from "./provider/accounts.ts";
import type { Check, CheckContext } from "./provider/checks.ts";
import type { PodFacts } from "./provider/facts.ts";
import type { Feature } from "./provider/features.ts";
import type { InstanceState, NodeDescription } from "./provider/node.ts";
import type { PodContext } from "./provider/resolvers.ts";
import type { Right } from "./provider/rights.ts";
import type { PodStreams } from "./provider/streams.ts";

export * from "./provider/accounts.ts";
export type * from "./provider/checks.ts";
export * from "./provider/errors.ts";
export * from "./provider/facts.ts";
export { featuresBut, type Feature } from "./provider/features.ts";
export * from "./provider/log-lines.ts";
export type * from "./provider/node.ts";
export * from "./provider/pod-totals.ts";
export type * from "./provider/resolvers.ts";
export * from "./provider/rights.ts";
export type * from "./provider/stats.ts";
export type * from "./provider/streams.ts";
export type * from "./provider/tunnel.ts";

export interface Provider<Options = unknown> {
  /** Names the provider in the configuration and in its nodes' taint. */
  readonly type: string;
  /** Checks the provider's own keys of the configuration. Without it, they arrive as they were written. */
  readonly options?: StandardSchemaV1<unknown, Options>;
  /** The default of the key `outageTolerance`, for workloads that are dear to lose. May be `Infinity`. */
  readonly outageToleranceMs?: number;
  /**
   * For a backend that all replicas of farlet can reach. With `spread` each of them starts the provider, and each node
   * is served by one. With `standby` one starts it, and another when that one has gone. docs/guides/replicas.md has the rules.
   */
  readonly replicas?: "spread" | "standby";
  /** Under `spread`, entries of one name are replicas of each other only where this agrees. */
  replicaScope?(options: Options): string;
  /**
   * Throws if this replica could not serve the entry's nodes, as for want of rights. Every replica calls it while there
   * are several, also one that has not started the provider, so it changes nothing. Has a quarter of the Lease's duration.
   */
  probe?(context: ProbeContext<Options>): void | Promise<void>;
  /** The definitions of its custom resources, for `farlet manifests`. */
  readonly crds?: readonly object[];
  /** What it needs of the cluster beyond what any node does, for `farlet manifests`. Default: all that the resolvers need. */
  readonly rights?: readonly Right[];
  /** Its workloads, or the programs that start them, are its host's, so it does not run in a pod. */
  readonly onHost?: boolean;
  /** What `farlet doctor` tries, whether or not a farlet is running. */
  checks?(context: CheckContext<Options>): Check[];
  /** For `farlet usage`, whether or not a farlet is running: what the entry's finished pods have used, day by day. */
  usage?(this: void, context: UsageContext<Options>): readonly UsageTotal[] | Promise<readonly UsageTotal[]>;
  /** Called once for each entry of the configuration. A throw ends farlet: report a backend that is down on its node. */
  start(context: ProviderContext<Options>): Backend | Promise<Backend>;
}

/** Gives a provider its types; it does nothing else. */
export function defineProvider<Options = Record<string, unknown>>(provider: Provider<Options>): Provider<Options> {
  return provider;
}

export interface ProviderContext<Options = unknown> {
  readonly options: Options;
  /** The entry's `node`: the name of its one node, or the prefix of its many. */
  readonly node: string;
  /** Those whose pods it runs, or undefined for all. farlet sees to pods: heed it for whatever else you read. */
  readonly namespaces: readonly string[] | undefined;
  /** A private folder that outlives restarts, and belongs to this entry and this cluster. */
  readonly stateDir: string;
  /** Throws while `stateDir` is away, as under an absent mount. Ask before you make a folder, or trust a missing file. */
  requireStateDir(this: void): void;
  /** What relative paths in `options` are relative to. */
  readonly baseDir: string;
  /** The UID of the cluster's `kube-system` namespace. Mark workloads with it in a backend that clusters share. */
  readonly clusterId: string;
  /** The address of the kubelet ports, and so of the nodes. */
  readonly hostIP: string;
  /** The URL by which farlet reaches the API server. */
  readonly apiServer: string;
  /** farlet's own, for what a provider needs of the cluster beyond its pods. */
  readonly client: KubeClient;
  readonly log: Logger;
  /** Aborts when farlet stops, or goes on standby. End timers and connections then, and leave workloads running. */
  readonly signal: AbortSignal;
  /**
   * Says, during `start`, that this entry's nodes can mount the volumes of farlet's StorageClass. Returns the folder that
   * holds them, or undefined if the configuration has no `storage`.
   */
  useStorage(this: void): string | undefined;
  /** Announces a node, or replaces what was said of it. May be called at any time. */
  setNode(this: void, node: NodeDescription): void;
  /** Deletes a node and its Lease from the cluster. */
  removeNode(this: void, name: string): void;
  /** Whether this replica serves the node at this instant. Ask right before an act that no other may do at once. */
  holds(this: void, node: string): boolean;
  /** Passes up to 16 KiB to `told` of the replica that holds the node. It may be lost, or overtaken by the next. */
  tellHolder(this: void, node: string, message: string): void;
  /** Replaces what is known of a pod. Cheap: farlet merges reports and writes only what changed. */
  report(this: void, uid: string, facts: PodFacts): void;
  /** Has `ensure` called again for a pod, such as when work in the background has finished. */
  resync(this: void, uid: string): void;
  /** Records an event on a pod. Repeats are merged. */
  event(this: void, uid: string, event: PodEvent): void;
}

export type ProbeContext<Options = unknown> = Pick<
  ProviderContext<Options>,
  "options" | "node" | "baseDir" | "client" | "clusterId" | "signal"
>;

export interface PodEvent {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  container?: string;
}

/** Identifies a pod's workload. Only `uid` tells pods apart: a name comes back when a pod is made again. */
export interface Workload {
  uid: string;
  namespace: string;
  name: string;
}

/**
 * Runs the pods of a provider's nodes.
 *
 * Every call may be repeated, also after a crash in the middle of it. Calls of `ensure`, `stop` and `remove` for one
 * pod follow one another: the next begins when the last has settled or its signal has aborted. A throw is shown on the
 * pod and retried with back-off, unless it is a `PodRefusedError`.
 */
export interface Backend extends PodStreams {
  /** What pods may use beyond plain containers. A pod that asks for more is refused or warned. */
  readonly supports?: readonly Feature[] | "everything" | ((node: string) => readonly Feature[]);
  /** A node is no single host with fixed room, so a pod is not held against the requests, number and ports of the others. */
  readonly overcommits?: boolean;
  /** `ensure` gives running containers new resources, and reports them. It gets only a resize that the node has room for. */
  readonly resizes?: boolean;
  /** The backend has a queue of its own. It overcommits, and also judges a pod that asks for more than its node has. */
  readonly queues?: boolean;
  /** The backend records `Started`, `Killing` and `BackOff` itself. */
  readonly ownEvents?: boolean;
  /**
   * This farlet now holds the node, until the signal aborts. Act on a backend that others reach too only meanwhile.
   * `podsKnown` resolves once the node's present pods are on their way to `ensure` and `stop`.
   */
  serve?(node: string, signal: AbortSignal, podsKnown: Promise<void>): void;
  /** Takes what another replica gave to `tellHolder`. */
  told?(node: string, message: string): void;
  /**
   * Starts the pod unless it was started before, brings it up to date, and sees that its facts are reported from now
   * on. Called when the pod arrives, after each restart of farlet, and when the pod or what it resolved has changed.
   * Has two minutes: do slow work in the background.
   */
  ensure(pod: Pod, context: PodContext): void | Promise<void>;
  /**
   * Ends the workload, by force once the grace period is over, and resolves when nothing of it runs. Report its last
   * facts first. If the grace period is shortened, the signal aborts and `stop` is called again.
   */
  stop(workload: Workload, options: StopOptions): void | Promise<void>;
  /** Drops what is kept of a stopped workload, such as logs. Called once its pod has left the API. */
  remove?(workload: Workload, signal: AbortSignal): void | Promise<void>;
  /**
   * The workloads of a node that were ensured and not removed, finished ones too. Throw when unsure: a pod that has
   * started and is not listed counts as lost. Only a backend whose workloads exist nowhere but in the API omits this.
   */
  list?(node: string, signal: AbortSignal): readonly Workload[] | Promise<readonly Workload[]>;
  /**
   * For the node controller: what has become of a node of this entry that is not Ready, or has been deleted. `gone` has
   * the Node and its pods removed at once, so also call `removeNode` for one that you have announced.
   */
  instance?(node: string, signal: AbortSignal): InstanceState | Promise<InstanceState>;
  /** For the metrics: the sums of what the provider's `usage` gives, from memory. */
  usageTotals?(): readonly UsageTotal[];
  /** Called every ten seconds. While it throws, the provider's nodes are not Ready, with the error as the reason. */
  check?(signal: AbortSignal): void | Promise<void>;
}

export interface StopOptions {
  /** What is left of the grace period. */
  gracePeriodSeconds: number;
  /** Unless it has left the API. */
  pod?: Pod;
  signal: AbortSignal;
}
