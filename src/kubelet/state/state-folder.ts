import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { DamagedFileError, makeFolder, readTail, readVersioned, writeFileAtomic } from "../../host/files.ts";
import { lockState } from "./state-lock.ts";

/** `state.json`. */
interface Identity {
  version: 1;
  /** Holds this replica's Leases, so that a restart resumes them at once. */
  replica: string;
  /** The UID of the cluster's `kube-system` namespace. */
  clusterId: string;
  /** Only for messages: a cluster's address may change. */
  server: string;
}

const maxIdentityBytes = 4096;

/** Whether a farlet has used the folder. One that is not mounted looks new. */
export function hasIdentity(folder: string): boolean {
  return existsSync(join(folder, "state.json"));
}

export function readIdentity(folder: string): Identity | undefined {
  try {
    return readVersioned<Identity>(join(folder, "state.json"), 1);
  } catch (error) {
    if (!(error instanceof DamagedFileError)) throw error;
    const remedy =
      "If the folder is surely this cluster's, delete that file: its pods are kept, and its Leases are waited for";
    throw new Error(`${error.message}. ${remedy}`, { cause: error });
  }
}

export function requireSameCluster(folder: string, identity: Identity, clusterId: string, server: string): void {
  if (identity.clusterId === clusterId) return;
  throw new Error(
    `the state folder ${folder} belongs to another cluster (${identity.clusterId}, first seen at ` +
      `${identity.server}), not to ${clusterId} at ${server}: use that cluster's kubeconfig, or another stateDir`,
  );
}

/** What it takes to keep a file in the state folder, and none beneath its mount point. */
export type StatePlace = Pick<StateFolder, "path" | "require">;

/** The folder in which one farlet keeps what must outlive it. It belongs to one process and one cluster. */
export class StateFolder {
  readonly path: string;
  readonly #lock: { release(): void };
  #identity: Identity | undefined;

  private constructor(path: string, identity: Identity | undefined, lock: { release(): void }) {
    this.path = path;
    this.#identity = identity;
    this.#lock = lock;
  }

  /** Makes the folder unless it exists. `lost` is called if another farlet turns out to have it after all. */
  static async open(path: string, lost: (error: unknown) => void): Promise<StateFolder> {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    return new StateFolder(path, readIdentity(path), await lockState(path, lost));
  }

  /** Ties a new folder to the cluster, refuses any other cluster, and returns the replica's identity. */
  bind(clusterId: string, server: string): string {
    const file = join(this.path, "state.json");
    this.#identity ??= readIdentity(this.path);
    if (!this.#identity) {
      const replica = `${hostname()}_${randomBytes(6).toString("hex")}`;
      this.#identity = { version: 1, replica, clusterId, server };
      writeFileAtomic(file, JSON.stringify(this.#identity));
    }
    requireSameCluster(this.path, this.#identity, clusterId, server);
    return this.#identity.replica;
  }

  /** Throws while the folder is away. What lies beneath its mount point does not have this replica's identity. */
  require(): void {
    if (this.#identity && readTail(join(this.path, "state.json"), maxIdentityBytes).includes(this.#identity.replica))
      return;
    throw new Error(`the state folder ${this.path} is not there: mount it again, or if it was deleted, restart farlet`);
  }

  /** A private folder for one provider entry. */
  providerDir(node: string): string {
    const path = join(this.path, "providers", node);
    this.require();
    makeFolder(this.path, path, 0o700);
    return path;
  }

  /** The entries that have kept something here. */
  providerNames(): string[] {
    const path = join(this.path, "providers");
    return existsSync(path) ? readdirSync(path) : [];
  }

  release(): void {
    this.#lock.release();
  }
}
