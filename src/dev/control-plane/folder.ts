import { chmodSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { readVersioned, writeFileAtomic } from "../../host/files.ts";
import { lockFolder } from "../../host/lock.ts";
import type { Ports } from "./ports.ts";

export interface ClusterRecord {
  version: 1;
  ports?: Ports;
  /** The version of the etcd that last opened the data. */
  etcdVersion?: string;
}

/** The folder that keeps a cluster across restarts. One process holds it at a time. */
export class ClusterFolder {
  readonly dir: string;
  readonly #own: string;
  readonly #lock: { release(): void };

  constructor(dir: string) {
    this.dir = dir;
    this.#own = join(dir, "control-plane");
    prepare(dir, this.#own);
    this.#lock = lockFolder(
      this.#own,
      (holder) => `${dir} is in use by ${holder}: stop that one, or choose another folder`,
    );
  }

  get kubeconfig(): string {
    return join(this.dir, "kubeconfig");
  }

  path(...parts: string[]): string {
    return join(this.#own, ...parts);
  }

  read(): ClusterRecord {
    return readVersioned<ClusterRecord>(this.path("cluster.json"), 1) ?? { version: 1 };
  }

  update(change: Partial<ClusterRecord>): void {
    writeFileAtomic(this.path("cluster.json"), `${JSON.stringify({ ...this.read(), ...change }, null, 2)}\n`);
  }

  release(): void {
    this.#lock.release();
  }
}

function prepare(dir: string, own: string): void {
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    const { uid, mode } = statSync(dir);
    if (uid !== process.getuid?.()) throw new Error("it belongs to another user");
    // The mode of a folder that holds other things, such as a home, is not ours to change. What we add is private.
    if (
      readdirSync(dir).every((name) =>
        ["base", "control-plane", "kubeconfig", "state", "slurm", "slurm-work", "volumes", "west"].includes(name),
      )
    )
      chmodSync(dir, 0o700);
    else if (mode & 0o002) throw new Error("every user may write to it");
    for (const name of ["pki", "logs"]) mkdirSync(join(own, name), { recursive: true, mode: 0o700 });
    chmodSync(own, 0o700);
  } catch (error) {
    throw new Error(`cannot keep a cluster in ${dir}: ${messageOf(error)}`, { cause: error });
  }
}
