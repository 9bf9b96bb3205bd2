import { readlinkSync } from "node:fs";
import { ignoringErrors } from "../../../data/errors.ts";
import { processIds } from "../../../host/process-identity.ts";
import { jobVariables } from "../../protocol/job.ts";
import { sharedMemory } from "../../protocol/memory-folder.ts";
import { readSpec } from "../pod-state.ts";
import type { Runtime, Sandbox } from "../runtime.ts";
import { hostNetwork } from "../runtimes/host-network.ts";
import { rankContainerOf } from "./rank-spec.ts";
import { Ranks, type RankServices } from "./ranks.ts";

/** Slurm started them, so they are no descendants of the supervisor's. */
function processesHere(ranks: Ranks | undefined): number[] {
  const namespaceOf = (pid: number): string | undefined => ignoringErrors(() => readlinkSync(`/proc/${pid}/ns/pid`));
  const share = ranks?.shares.get(process.env[jobVariables.host] ?? "");
  const theirs = share && namespaceOf(share.namespaces.pid);
  return theirs ? processIds().filter((pid) => namespaceOf(pid) === theirs) : [];
}

interface Surroundings extends Pick<RankServices, "job" | "pod"> {
  /** Replaces the marks of the job in a spec's JSON. */
  inJob(this: void, text: string): string;
  /** The pod calls the API server through a port of this host's loopback. */
  hasRelay: boolean;
}

/** Runs an MPI pod's first container once for each task of its job, and leaves all others to `runtime`. */
export function withRanks(runtime: Runtime, { job, pod, inJob, hasRelay }: Surroundings): Runtime {
  const { mpi: type, apiRoute } = pod.spec;
  if (!type) return runtime;
  // This spec has the relay's port in the place of its mark.
  const apiServer = apiRoute && hasRelay ? { host: "127.0.0.1", port: Number(apiRoute.marks.port) } : apiRoute?.server;
  const services = { job, pod, type, apiServer, specText: () => inJob(JSON.stringify(readSpec(pod.folder))) };
  let ranks: Ranks | undefined;
  // In a container, that folder is shared by the host's ranks alone. But Slurm makes one of a fixed name in each host's,
  // which fails where the hosts are namespaces of one machine. So after a failed start the next tries the other place.
  let sessions: string | undefined = sharedMemory;
  return {
    clear: (instance) => runtime.clear(instance),
    async createSandbox(): Promise<Sandbox> {
      const sandbox = await runtime.createSandbox();
      return {
        network: hostNetwork(pod, () => processesHere(ranks)),
        async startContainer(instance, launch) {
          const { name, target } = instance.container;
          const ofRanks = rankContainerOf(pod.spec)?.name;
          if (target === ofRanks) throw new Error(`the ranks of ${ofRanks} can be no target: use kubectl exec`);
          if (name !== ofRanks) return sandbox.startContainer(instance, launch);
          ranks = await Ranks.start({ ...services, sessions }, instance, launch).catch((error: unknown) => {
            sessions = sessions ? undefined : sharedMemory;
            throw error;
          });
          void ranks.exited.then(() => (ranks = undefined));
          return ranks;
        },
      };
    },
  };
}
