import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { readVersioned, writeFileAtomic } from "../../host/files.ts";
import { lockFolder } from "../../host/lock.ts";
import type { SlurmHost } from "./layout.ts";

const longestSocketPath = 107;

/** The folder that keeps a private Slurm across restarts. One process holds it at a time. */
export class SlurmFolder {
  readonly dir: string;
  readonly #lock: { release(): void };

  constructor(dir: string, hosts: SlurmHost[]) {
    this.dir = dir;
    try {
      this.#prepare(hosts);
    } catch (error) {
      throw new Error(`cannot keep Slurm in ${dir}: ${messageOf(error)}`, { cause: error });
    }
    this.#lock = lockFolder(dir, (holder) => `${dir} is in use by ${holder}: stop that one, or choose another folder`);
    if (!existsSync(this.path("munge/key"))) writeFileAtomic(this.path("munge/key"), randomBytes(128));
  }

  path(...parts: string[]): string {
    return join(this.dir, ...parts);
  }

  release(): void {
    this.#lock.release();
  }

  #prepare(hosts: SlurmHost[]): void {
    const odd = /[\p{Cc}"#%,\\]/u.exec(this.dir);
    if (odd) throw new Error(`slurm.conf cannot hold a path with ${JSON.stringify(odd[0])}`);
    for (const { name } of hosts) {
      const excess = Buffer.byteLength(this.path("spool", name, `${name}_1000000.4294967291`)) - longestSocketPath;
      if (excess > 0) throw new Error(`the path is ${excess} bytes too long for Slurm's sockets`);
    }
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    const { uid, mode } = statSync(this.dir);
    if (uid !== process.getuid?.()) throw new Error("it belongs to another user");
    if (mode & 0o002) throw new Error("every user may write to it");
    if (!readVersioned(this.path("slurm.json"), 1)) writeFileAtomic(this.path("slurm.json"), '{ "version": 1 }\n');
    for (const name of ["bin", "gpus", "logs", "munge", "spool", "state"]) {
      mkdirSync(this.path(name), { recursive: true });
      // Whoever reaches munge's socket can submit jobs.
      chmodSync(this.path(name), 0o700);
    }
    for (const { name } of hosts) mkdirSync(this.path("spool", name), { recursive: true });
  }
}
