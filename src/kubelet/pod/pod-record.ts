import type { ProviderConfig } from "../../config/config.ts";
import { sharing } from "../../data/json-sharing.ts";
import { allContainerStatuses, hasStarted } from "../../kube/api/pods.ts";
import type { Node, Pod, PodStatus } from "../../kube/api/types.ts";
import type { Subscriber } from "../../kube/runtime/object-cache.ts";
import { recordedFacts, type Backend, type PodFacts, type ResourceList, type Workload } from "../../sdk/provider.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { NodeRoom } from "./node-room.ts";
import type { PodReadiness } from "./status/conditions.ts";
import { podStatus, type Problem } from "./status/pod-status.ts";
import type { ResizeVerdict } from "./status/resize.ts";

/** What a pod needs to know of its node. */
export interface PodHome {
  readonly name: string;
  readonly config: ProviderConfig;
  readonly backend: Backend;
  readonly hostIP: string;
  /** As the API has it. */
  readonly node: Node | undefined;
  /** Undefined while it waits for them. */
  readonly podCIDRs: readonly string[] | undefined;
  readonly allocatable: ResourceList;
  readonly podReadiness: PodReadiness;
  readonly log: Logger;
  /** The pods of other nodes may not be known yet. */
  readonly isFarletStarting: boolean;
  /** Whether the node is ours at this instant. */
  holds(): boolean;
}

/** One term of owning a node: its pods, by UID. */
export interface PodSet {
  readonly home: PodHome;
  readonly records: Map<string, PodRecord>;
  /** Aborts when the node is no longer ours. */
  readonly signal: AbortSignal;
  /** The UIDs in the backend's last list. Nothing is started or stopped before its first. */
  readonly listed: Set<string> | undefined;
  readonly room: NodeRoom;
  /** As the watch has it. */
  watched(workload: Workload): Pod | undefined;
  sync(record: PodRecord): void;
}

/** All that is held in memory about one pod. None of it is needed after a crash. */
export class PodRecord implements Subscriber {
  readonly set: PodSet;
  readonly workload: Workload;
  /** Undefined once the pod has left the API. */
  pod: Pod | undefined;
  facts: PodFacts | undefined;
  problem: Problem | undefined;
  /** Whether the backend may hold something for this pod. */
  exists: boolean;
  /** The backend has been asked about the pod, or need not be. */
  settled = false;
  /** Nothing of the pod runs or will run again. */
  stopped = false;
  /** Our last delete went through, and the pod only waits for its finalizers. */
  released = false;
  /** The watch showed that the pod is being deleted, so it has not merely vanished from a list. */
  deleting = false;
  /** Its restart policy lets it finish. */
  completes = false;
  /** Where the pod has turned up again, after a restore of etcd, before this record was dropped. */
  returnedTo: PodSet | undefined;
  /** When to try again to lengthen its tolerations, after the API server has refused that. */
  tolerationsDueAt: number | undefined;
  readonly seenAt = performance.now();
  /** When the grace period ends, by our own clock. */
  killAt: number | undefined;
  /** Aborts the backend call in progress. */
  call: AbortController | undefined;
  /** Of the latest spec, on a backend that resizes. */
  resize: ResizeVerdict | undefined;
  /** The missing features that the pod has been warned of. */
  warned: readonly string[] | undefined;

  constructor(set: PodSet, { uid, namespace, name }: Workload) {
    this.set = set;
    this.workload = { uid, namespace, name };
    this.exists = set.listed?.has(uid) ?? false;
  }

  get knownFacts(): PodFacts {
    return this.facts ?? (this.pod ? recordedFacts(this.pod) : { containers: {} });
  }

  get hasStarted(): boolean {
    return Object.values(this.knownFacts.containers).some(hasStarted);
  }

  /** The stored status repeats the facts, which so need little memory of their own. */
  shareFacts(): void {
    const { pod, facts } = this;
    if (!pod || !facts) return;
    for (const status of allContainerStatuses(pod))
      if (Object.hasOwn(facts.containers, status.name)) sharing(facts.containers[status.name], status);
  }

  statusOf(pod: Pod): PodStatus {
    const { hostIP, podReadiness } = this.set.home;
    const { facts, problem, stopped } = this;
    return podStatus(pod, {
      facts,
      problem,
      stopped,
      resize: this.resize,
      hostIP,
      readiness: podReadiness,
      nowMs: Date.now(),
    });
  }

  sourceChanged(): void {
    this.set.sync(this);
  }
}
