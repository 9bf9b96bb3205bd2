import { once } from "node:events";
import { connect } from "node:net";
import type { Duplex } from "node:stream";
import { allContainers } from "../kube/pods.ts";
import { withDeadline } from "../kube/time.ts";
import type { Container, Pod } from "../kube/types.ts";
import {
  PodRefusedError,
  recordedFacts,
  WaitingError,
  type Backend,
  type PodContext,
  type ProviderContext,
  type ResolvedContainer,
} from "../provider.ts";
import type { ContainerSpec, Launch } from "../supervisor/protocol/pod-folder.ts";
import type { SupervisorLink } from "./local-link.ts";
import { PodStore } from "./pod-store.ts";
import { containerLogs, relayStreams } from "./supervised-streams.ts";
import { supervisorSpec, type SupervisorSettings } from "./supervisor-spec.ts";

export interface SupervisedOptions {
  /** Holds a folder for each pod. */
  folder: string;
  link: SupervisorLink;
  settings: SupervisorSettings;
  /** Throws a `PodRefusedError` for a container that can never run here. */
  admit(pod: Pod, container: Container): void;
  launch(container: Container, resolved: ResolvedContainer): Launch;
}

/** A backend whose pods run under supervisors. */
export function supervisedBackend(context: ProviderContext, options: SupervisedOptions): Backend {
  const { link, settings } = options;
  const store = new PodStore(options.folder, link, context);

  /** What holds back one container leaves the others to run. A pod that has not begun can still be refused whole. */
  async function launchOf(
    pod: Pod,
    container: Container,
    resolvers: PodContext,
    begun: boolean,
  ): Promise<ContainerSpec["launch"]> {
    try {
      options.admit(pod, container);
      return options.launch(container, await resolvers.resolveContainer(container));
    } catch (error) {
      if (!(error instanceof WaitingError || (begun && error instanceof PodRefusedError))) throw error;
      const { reason, message } = error;
      return { blocked: { reason, message } };
    }
  }

  async function supervisorOf(pod: Pod, container: string): Promise<Duplex> {
    try {
      return await link.connect(store.get(pod.metadata).folder);
    } catch (error) {
      throw new Error(`container ${container} is not running`, { cause: error });
    }
  }

  return {
    async ensure(pod, resolvers): Promise<void> {
      const supervised = store.get(pod.metadata);
      const begun = supervised.exists;
      // A running pod is followed even while what it refers to cannot be read.
      const attended = begun ? supervised.attend() : undefined;
      const containers = allContainers(pod.spec);
      const launches = await Promise.all(containers.map((container) => launchOf(pod, container, resolvers, begun)));
      resolvers.signal.throwIfAborted();
      const launch = (container: Container): ContainerSpec["launch"] =>
        launches[containers.indexOf(container)] as ContainerSpec["launch"];
      const resume = store.spec(pod.metadata.uid)?.resume ?? supervised.lost ?? recordedFacts(pod).containers;
      await supervised.apply({ ...supervisorSpec(pod, settings, launch), resume });
      await withDeadline(Infinity, resolvers.signal, () => attended);
    },
    stop: (workload, stopOptions) => store.get(workload).stop(stopOptions),
    remove: (workload) => store.remove(workload),
    list: () => store.list(),
    logs: (pod, container, logOptions) => containerLogs(store.get(pod.metadata).folder, pod, container, logOptions),
    async exec(pod, container, command, streams): Promise<number> {
      return relayStreams(await supervisorOf(pod, container), { type: "exec", container, command }, streams);
    },
    async attach(pod, container, streams): Promise<void> {
      await relayStreams(await supervisorOf(pod, container), { type: "attach", container }, streams);
    },
    async portForward(_pod, port, signal): Promise<Duplex> {
      const socket = connect({ host: "localhost", port, allowHalfOpen: true, autoSelectFamily: true, signal });
      await once(socket, "connect");
      return socket;
    },
  };
}
