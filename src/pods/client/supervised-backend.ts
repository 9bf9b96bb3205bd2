import { basename } from "node:path";
import type { Duplex } from "node:stream";
import { withDeadline } from "../../async/time.ts";
import { dialPod } from "../../host/dial.ts";
import { lockHolder } from "../../host/lock.ts";
import type { Pod } from "../../kube/api/types.ts";
import { recordedFacts, type Backend, type ProviderContext } from "../../sdk/provider.ts";
import type { Site } from "../../site/site.ts";
import { memoryPath, sharedMemory, sweepMemory } from "../protocol/memory-folder.ts";
import { supervisorLock } from "../protocol/pod-folder.ts";
import { readFromMemory, withSecrets } from "../protocol/secret-spec.ts";
import { EvictionManager, type EvictionHost } from "./eviction/eviction-manager.ts";
import type { EvictionOptions } from "./eviction/thresholds.ts";
import type { SupervisorLink } from "./local-link.ts";
import type { PodNetwork } from "./network/pod-network.ts";
import { applyPrivately, memoryOf } from "./pod-memory.ts";
import { PodStore } from "./pod-store.ts";
import { openStream } from "./remote/remote-streams.ts";
import type { RuntimePlanner } from "./runtimes/planner.ts";
import { channelStreams, logInstance } from "./supervised-streams.ts";
import { supervisorSpec, type SupervisorSettings } from "./supervisor-spec.ts";

export interface SupervisedOptions {
  site: Site;
  /** Holds a folder for each pod. */
  folder: string;
  link: SupervisorLink;
  runtime: RuntimePlanner;
  network?: PodNetwork;
  settings: SupervisorSettings;
  pressure: Pick<EvictionHost, "observe" | "announce">;
}

/** A backend whose pods run under supervisors. */
export async function supervisedBackend(
  context: ProviderContext<EvictionOptions>,
  options: SupervisedOptions,
): Promise<Backend & Required<Pick<Backend, "stats">>> {
  const { site, link, runtime, settings } = options;
  const open: SupervisorLink["open"] = (folder) => {
    const uid = basename(folder.path);
    // A supervisor that was told to go has freed the pod's memory, and the next waits for its Secrets.
    if (!readFromMemory(uid) && store.spec(uid)?.inMemory) context.resync(uid);
    return link.open(folder);
  };
  const store: PodStore = new PodStore(
    options.folder,
    { ...link, open },
    {
      ...context,
      site,
      backsOff: runtime.backsOff,
      report: (uid, facts): void => context.report(uid, evictions.amend(uid, facts)),
    },
  );
  const uids = store.list().map(({ uid }) => uid);
  options.network?.start(
    uids.map((uid) => store.spec(uid)),
    { of: (uid) => store.folderOf(uid).path },
  );
  await runtime.retain?.(uids);
  await sweepMemory(sharedMemory, options.folder);

  async function supervisorOf(pod: Pod): Promise<Duplex> {
    try {
      return await link.connect(store.get(pod.metadata).folder);
    } catch (error) {
      context.requireStateDir();
      throw new Error("the pod is not running", { cause: error });
    }
  }

  const streams = channelStreams(supervisorOf);

  async function memoryInUse(pods: Pod[]): Promise<Map<string, number>> {
    const held = new Map<string, number>();
    for (const [uid, containers] of Object.entries((await streams.stats(context.node, pods, context.signal)).pods)) {
      const inFiles = (await site.diskUsage(memoryPath(sharedMemory, uid))).bytes;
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
    folderOf: ({ metadata }) => store.folderOf(metadata.uid),
    connect: supervisorOf,
    lacksSupervisor({ metadata }): boolean {
      try {
        return !lockHolder(store.folderOf(metadata.uid).path, supervisorLock);
      } catch {
        return false;
      }
    },
    memoryOf: memoryInUse,
    removeUnusedImages: () => runtime.removeUnusedImages?.(),
  });
  await evictions.start();

  return {
    supports: runtime.supports,
    resizes: runtime.supports.includes("cpuLimits") && runtime.supports.includes("memoryLimits"),
    async ensure(pod, resolvers): Promise<void> {
      store.require();
      const supervised = store.get(pod.metadata);
      if (!(await evictions.admit(pod, supervised.exists))) return;
      // A running pod is followed even while what it refers to cannot be read.
      const attended = supervised.exists ? supervised.attend() : undefined;
      for (const event of supervised.takeUntoldEvents()) context.event(pod.metadata.uid, event);
      const stored = store.spec(pod.metadata.uid);
      const previous = stored && withSecrets(stored);
      // A pod keeps the runtime that it began with, whatever the configuration says now.
      if (previous && previous.runtime.type !== runtime.spec.type) return attended;
      const plan = await runtime.plan(pod, resolvers, previous);
      const spec = await supervisorSpec(pod, { ...settings, runtime: runtime.spec }, plan, attended !== undefined);
      resolvers.signal.throwIfAborted();
      const resume = previous?.resume ?? supervised.lost ?? recordedFacts(pod).containers;
      await applyPrivately(supervised, { ...spec, resume }, previous);
      await withDeadline(Infinity, resolvers.signal, () => attended);
    },
    async stop(workload, stopOptions): Promise<void> {
      if (stopOptions.pod) await evictions.follow(stopOptions.pod);
      await options.network?.drain(workload.uid, stopOptions);
      await store.get(workload).stop(stopOptions);
      await memoryOf(store.get(workload)).remove();
      evictions.stopped(workload.uid);
      await runtime.release?.(workload.uid);
    },
    async remove(workload): Promise<void> {
      context.requireStateDir();
      await runtime.release?.(workload.uid);
      await store.remove(workload);
      evictions.forget(workload.uid);
    },
    list: () => store.list(),
    // Logs are read from the pod's folder, so they need no supervisor and outlive it.
    logs: (pod, container, logOptions) =>
      site.readLog(store.get(pod.metadata).folder.logs(container), logInstance(pod, container, logOptions), logOptions),
    async portForward(pod, port, signal): Promise<Duplex> {
      if (!store.spec(pod.metadata.uid)?.network) return dialPod(port, signal);
      return openStream(await supervisorOf(pod), { type: "portForward", port }, signal);
    },
    ...streams,
  };
}
