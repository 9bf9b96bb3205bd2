import { basename } from "node:path";
import { withDeadline } from "../../async/time.ts";
import { lockHolder } from "../../host/lock.ts";
import { memoryPath, sharedMemory, sweepMemory } from "../../pods/protocol/memory-folder.ts";
import { supervisorLock, type SupervisorSpec } from "../../pods/protocol/pod-folder.ts";
import { readFromMemory, withSecrets } from "../../pods/protocol/secret-spec.ts";
import { diskUsage } from "../../pods/supervisor/stats/disk-usage.ts";
import type { PodFacts, Workload } from "../../sdk/provider.ts";
import { localLink, type SupervisorLink } from "./local-link.ts";
import { applyPrivately, memoryOf } from "./pod-memory.ts";
import { PodStore } from "./pod-store.ts";
import type { PodHooks } from "./supervised-pod.ts";

/** `HostPods`, in this process or at a site. */
export type Pods = Omit<HostPods, "lacksSupervisor"> & Partial<Pick<HostPods, "lacksSupervisor">>;

/** All that must happen on the host of pods that run under supervisors. Arguments and results are plain data. */
export class HostPods {
  readonly #folder: string;
  readonly #hooks: PodHooks;
  readonly #store: PodStore;

  /** `folder` holds a folder for each pod, and `bundle` gives the supervisor's program. */
  constructor(folder: string, bundle: () => Promise<string>, hooks: PodHooks) {
    const link = localLink(bundle);
    const open: SupervisorLink["open"] = (own) => {
      const uid = basename(own.path);
      // A supervisor that was told to go has freed the pod's memory, and the next waits for its Secrets.
      if (!readFromMemory(uid) && this.#store.spec(uid)?.inMemory) hooks.resync(uid);
      return link.open(own);
    };
    this.#folder = folder;
    this.#hooks = hooks;
    this.#store = new PodStore(folder, { ...link, open }, hooks);
  }

  /** For a start: gives the spec of each pod that there is, by UID, and frees the memory of those that have gone. */
  async survey(): Promise<Map<string, SupervisorSpec | undefined>> {
    const specs = new Map(this.#store.list().map(({ uid }) => [uid, this.#store.spec(uid)]));
    await sweepMemory(sharedMemory, this.#folder);
    return specs;
  }

  async list(): Promise<Workload[]> {
    return this.#store.list();
  }

  /** Whether a supervisor may ever have been started. Throws while the pods' folder is away. */
  async exists(workload: Workload): Promise<boolean> {
    this.#store.require();
    return this.#store.get(workload).exists;
  }

  /** Follows a pod that exists from now on, and gives what its supervisor was last told. */
  async follow(workload: Workload): Promise<{ exists: boolean; previous: SupervisorSpec | undefined }> {
    const pod = this.#store.get(workload);
    const { exists } = pod;
    if (exists) pod.attend();
    for (const event of pod.takeUntoldEvents()) this.#hooks.event(workload.uid, event);
    const stored = this.#store.spec(workload.uid);
    return { exists, previous: stored && withSecrets(stored) };
  }

  /** `recorded` is what the API has, from which a pod goes on that has no record here. */
  async apply(
    spec: SupervisorSpec,
    previous: Pick<SupervisorSpec, "resume" | "inMemory"> | undefined,
    recorded: PodFacts["containers"],
  ): Promise<void> {
    const pod = this.#store.get(spec.workload);
    await applyPrivately(pod, { ...spec, resume: previous?.resume ?? pod.lost ?? recorded }, previous);
  }

  /** Resolves once a pod that is followed has had a report that is known to be current. */
  heard(workload: Workload, signal: AbortSignal): Promise<void> {
    return withDeadline(Infinity, signal, () => this.#store.get(workload).heard());
  }

  async stop(workload: Workload, gracePeriodSeconds: number, signal: AbortSignal): Promise<void> {
    await this.#store.get(workload).stop(gracePeriodSeconds, signal);
    await memoryOf(this.#store.get(workload)).remove();
  }

  remove(workload: Workload): Promise<void> {
    return this.#store.remove(workload);
  }

  /** Of the pod's files in memory. */
  async bytesInMemory(uid: string): Promise<number> {
    return (await diskUsage(memoryPath(sharedMemory, uid))).bytes;
  }

  async hasOwnNetwork(uid: string): Promise<boolean> {
    return this.#store.spec(uid)?.network !== undefined;
  }

  /** Throws while the pods' folder is away. */
  async require(): Promise<void> {
    this.#hooks.requireStateDir();
  }

  lacksSupervisor(uid: string): boolean {
    try {
      return !lockHolder(this.#store.folderOf(uid).path, supervisorLock);
    } catch {
      return false;
    }
  }
}
