import type { Duplex } from "node:stream";
import { dialPod } from "../kube/dial.ts";
import { withDeadline } from "../kube/time.ts";
import type { Pod } from "../kube/types.ts";
import { recordedFacts, type Backend, type ProviderContext } from "../provider.ts";
import type { SupervisorLink } from "./local-link.ts";
import { PodStore } from "./pod-store.ts";
import type { RuntimePlanner } from "./runtimes/planner.ts";
import { channelStreams, containerLogs } from "./supervised-streams.ts";
import { supervisorSpec, type SupervisorSettings } from "./supervisor-spec.ts";

export interface SupervisedOptions {
  /** Holds a folder for each pod. */
  folder: string;
  link: SupervisorLink;
  runtime: RuntimePlanner;
  settings: SupervisorSettings;
}

/** A backend whose pods run under supervisors. */
export async function supervisedBackend(
  context: ProviderContext,
  options: SupervisedOptions,
): Promise<Backend & Required<Pick<Backend, "stats">>> {
  const { link, runtime, settings } = options;
  const store = new PodStore(options.folder, link, { ...context, backsOff: runtime.backsOff });
  await runtime.retain?.(store.list().map(({ uid }) => uid));

  async function supervisorOf(pod: Pod): Promise<Duplex> {
    try {
      return await link.connect(store.get(pod.metadata).folder);
    } catch (error) {
      throw new Error("the pod is not running", { cause: error });
    }
  }

  return {
    supports: runtime.supports,
    async ensure(pod, resolvers): Promise<void> {
      const supervised = store.get(pod.metadata);
      // A running pod is followed even while what it refers to cannot be read.
      const attended = supervised.exists ? supervised.attend() : undefined;
      const previous = store.spec(pod.metadata.uid);
      // A pod keeps the runtime that it began with, whatever the configuration says now.
      if (previous && previous.runtime.type !== runtime.spec.type) return attended;
      const plan = await runtime.plan(pod, resolvers, previous);
      const spec = await supervisorSpec(pod, { ...settings, runtime: runtime.spec }, plan, attended !== undefined);
      resolvers.signal.throwIfAborted();
      await supervised.apply({ ...spec, resume: previous?.resume ?? supervised.lost ?? recordedFacts(pod).containers });
      await withDeadline(Infinity, resolvers.signal, () => attended);
    },
    async stop(workload, stopOptions): Promise<void> {
      await store.get(workload).stop(stopOptions);
      await runtime.release?.(workload.uid);
    },
    async remove(workload): Promise<void> {
      await runtime.release?.(workload.uid);
      await store.remove(workload);
    },
    list: () => store.list(),
    logs: (pod, container, logOptions) => containerLogs(store.get(pod.metadata).folder, pod, container, logOptions),
    portForward: (_pod, port, signal) => dialPod(port, signal),
    ...channelStreams(supervisorOf),
  };
}
