import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readVersioned } from "../../host/files.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { podFolder, type PodFolder, type SupervisorSpec } from "../../pods/protocol/pod-folder.ts";
import type { Workload } from "../../sdk/provider.ts";
import type { SupervisorLink } from "./local-link.ts";
import { SupervisedPod, type PodHooks } from "./supervised-pod.ts";

export function podFolderIn(path: string, uid: string): PodFolder {
  if (!/^[\w-]+$/.test(uid)) throw new Error(`"${uid}" is no UID`);
  return podFolder(join(path, uid));
}

/** The pods that have a folder, each named by its UID. The folders are the truth; this only keeps one handle for each. */
export class PodStore {
  readonly #path: string;
  readonly #link: SupervisorLink;
  readonly #context: PodHooks;
  readonly #pods = new Map<string, SupervisedPod>();
  #hasListed = false;

  constructor(path: string, link: SupervisorLink, context: PodHooks) {
    this.#path = path;
    this.#link = link;
    this.#context = context;
  }

  /** Throws while the state folder is away. Otherwise sees that the folder of all pods is there. */
  require(): void {
    this.#context.requireStateDir();
    mkdirSync(this.#path, { recursive: true, mode: 0o700 });
  }

  folderOf(uid: string): PodFolder {
    return podFolderIn(this.#path, uid);
  }

  get({ uid, namespace, name }: Workload): SupervisedPod {
    let pod = this.#pods.get(uid);
    if (!pod) {
      const address = this.spec(uid)?.network?.address;
      pod = new SupervisedPod({ uid, namespace, name }, this.folderOf(uid), this.#link, this.#context, address);
      this.#pods.set(uid, pod);
    }
    return pod;
  }

  /** A folder whose spec is missing or damaged is listed too, under a name that no pod has, so that it is cleared away. */
  list(): Workload[] {
    return this.#uids().map((uid) => {
      const known = this.#pods.get(uid)?.workload ?? this.spec(uid)?.workload;
      return known ?? { uid, namespace: "default", name: uid };
    });
  }

  /** While the state folder is away, it has the pods that have been asked about. */
  #uids(): string[] {
    try {
      this.require();
      const folders = readdirSync(this.#path, { withFileTypes: true }).filter((entry) => entry.isDirectory());
      this.#context.requireStateDir();
      this.#hasListed = true;
      return folders.map(({ name }) => name);
    } catch (error) {
      if (!this.#hasListed) throw error;
      return [...this.#pods.keys()];
    }
  }

  /** What the pod's supervisor was last told, if that can be read. */
  spec(uid: string): SupervisorSpec | undefined {
    const { spec } = this.folderOf(uid);
    try {
      return readVersioned<SupervisorSpec>(spec, 1);
    } catch {
      return undefined;
    }
  }

  async remove(workload: Workload): Promise<void> {
    this.get(workload).leave();
    await removeTree(this.get(workload).folder.path);
    // Under an absent mount there seemed to be nothing to remove.
    this.#context.requireStateDir();
    this.#pods.delete(workload.uid);
  }
}
