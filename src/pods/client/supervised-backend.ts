import type { Duplex } from "node:stream";
import { messageOf } from "../../data/errors.ts";
import { dialLoopback } from "../../host/dial.ts";
import type { Pod } from "../../kube/api/types.ts";
import { recordedFacts, type Backend, type ProviderContext, type Workload } from "../../sdk/provider.ts";
import type { Pods } from "../../site/pods/host-pods.ts";
import { podFolderIn } from "../../site/pods/pod-store.ts";
import type { NewsHooks } from "../../site/pods/served-pods.ts";
import type { Site } from "../../site/site.ts";
import { channelSocket } from "../protocol/pod-folder.ts";
import { EvictionManager, type EvictionHost } from "./eviction/eviction-manager.ts";
import type { EvictionOptions } from "./eviction/thresholds.ts";
import { apiCallFailed, carryApiCall } from "./host-network/api-route.ts";
import type { HubPlace, PodNetwork } from "./network/pod-network.ts";
import { openStream } from "./remote/remote-streams.ts";
import type { RuntimePlanner } from "./runtimes/planner.ts";
import { channelStreams, logInstance } from "./supervised-streams.ts";
import { supervisorSpec, type SupervisorSettings } from "./supervisor-spec.ts";

export interface SupervisedOptions {
  site: Site;
  /** Holds a folder for each pod. */
  folder: string;
  pods(hooks: NewsHooks): Pods;
  runtime: RuntimePlanner;
  network?: PodNetwork;
  /** Default: this host. */
  hub?: HubPlace;
  settings: SupervisorSettings;
  pressure: Pick<EvictionHost, "observe" | "announce">;
  /** Repeats a step of the start while the site does not answer. */
  patiently<T>(this: void, step: () => Promise<T>): Promise<T>;
}

function workloadOf({ uid, namespace, name }: Workload): Workload {
  return { uid, namespace, name };
}

/** A backend whose pods run under supervisors on one host. */
export async function supervisedBackend(
  context: ProviderContext<EvictionOptions>,
  options: SupervisedOptions,
): Promise<Backend & Required<Pick<Backend, "stats" | "check">>> {
  const { site, runtime, settings, patiently } = options;
  const folderOf = (uid: string): ReturnType<typeof podFolderIn> => podFolderIn(options.folder, uid);
  const pods = options.pods({
    report: (uid, facts) => context.report(uid, evictions.amend(uid, facts)),
    resync: context.resync,
    event: context.event,
    backsOff: (uid, container) => runtime.backsOff?.(uid, container),
    apiCallWaits: (uid) => void carryCall(uid),
  });

  async function connect(uid: string, signal: AbortSignal): Promise<Duplex> {
    try {
      const socket = await site.dial({ folder: folderOf(uid).path, name: channelSocket }, signal);
      // A supervisor that ends its half has gone.
      return Object.assign(socket, { allowHalfOpen: false });
    } catch (error) {
      await pods.require();
      throw new Error("the pod is not running", { cause: error });
    }
  }

  async function carryCall(uid: string): Promise<void> {
    const { signal } = context;
    try {
      if (runtime.apiServer) await carryApiCall(await connect(uid, signal), runtime.apiServer, signal);
    } catch (error) {
      if (!signal.aborted) context.event(uid, apiCallFailed(messageOf(error)));
    }
  }

  const supervisorOf = ({ metadata }: Pod, signal: AbortSignal): Promise<Duplex> => connect(metadata.uid, signal);
  const streams = channelStreams(supervisorOf);

  async function memoryInUse(running: Pod[]): Promise<Map<string, number>> {
    const held = new Map<string, number>();
    for (const [uid, containers] of Object.entries((await streams.stats(context.node, running, context.signal)).pods)) {
      const inFiles = await pods.bytesInMemory(uid);
      held.set(
        uid,
        Object.values(containers).reduce((sum, { workingSetBytes }) => sum + workingSetBytes, inFiles),
      );
    }
    return held;
  }

  const evictions: EvictionManager = new EvictionManager(context, {
    ...options.pressure,
    site,
    folder: options.folder,
    folderOf: ({ metadata }) => folderOf(metadata.uid),
    connect: supervisorOf,
    lacksSupervisor: ({ metadata }) => pods.lacksSupervisor?.(metadata.uid) === true,
    memoryOf: memoryInUse,
    removeUnusedImages: () => runtime.removeUnusedImages?.(),
  });
  const specs = await patiently(() => pods.survey());
  options.network?.start([...specs.values()], { of: (uid) => folderOf(uid).path }, options.hub);
  await patiently(async () => runtime.retain?.([...specs.keys()]));
  await evictions.start();

  return {
    supports: runtime.supports,
    resizes: runtime.supports.includes("cpuLimits") && runtime.supports.includes("memoryLimits"),
    async ensure(pod, resolvers): Promise<void> {
      const workload = workloadOf(pod.metadata);
      if (!(await evictions.admit(pod, await pods.exists(workload)))) return;
      // A running pod is followed even while what it refers to cannot be read.
      const { exists, previous } = await pods.follow(workload);
      // A pod keeps the runtime that it began with, whatever the configuration says now.
      if (!previous || previous.runtime.type === runtime.spec.type) {
        const plan = await runtime.plan(pod, resolvers, previous, settings.podIP);
        const spec = await supervisorSpec(pod, { ...settings, runtime: runtime.spec }, plan, exists);
        resolvers.signal.throwIfAborted();
        const kept = previous && { resume: previous.resume, inMemory: previous.inMemory };
        await pods.apply(spec, kept, recordedFacts(pod).containers);
      }
      if (exists) await pods.heard(workload, resolvers.signal);
    },
    async stop(workload, stopOptions): Promise<void> {
      if (stopOptions.pod) await evictions.follow(stopOptions.pod);
      await options.network?.drain(workload.uid, stopOptions);
      await pods.stop(workloadOf(workload), stopOptions.gracePeriodSeconds, stopOptions.signal);
      evictions.stopped(workload.uid);
      await runtime.release?.(workload.uid);
    },
    async remove(workload): Promise<void> {
      await pods.require();
      await runtime.release?.(workload.uid);
      await pods.remove(workloadOf(workload));
      evictions.forget(workload.uid);
    },
    list: () => pods.list(),
    check: () => pods.require(),
    // Logs are read from the pod's folder, so they need no supervisor and outlive it.
    logs: (pod, container, logOptions) =>
      site.readLog(folderOf(pod.metadata.uid).logs(container), logInstance(pod, container, logOptions), logOptions),
    async portForward(pod, port, signal): Promise<Duplex> {
      if (!(await pods.hasOwnNetwork(pod.metadata.uid)))
        return dialLoopback((host) => site.dial({ host, port }, signal));
      return openStream(await supervisorOf(pod, signal), { type: "portForward", port }, signal);
    },
    ...streams,
  };
}
