import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, rmSync, statfsSync, statSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import {
  createExclusive,
  installByHash,
  makeFolder,
  readTail,
  readVersioned,
  resolvePath,
  shellQuote,
} from "../../exports/host.ts";
import { bundleInstaller, jobVariables, jobWords, nodeFlags, programAt } from "../../exports/pods.ts";
import type { ProviderContext } from "../../exports/sdk.ts";
import type { SlurmOptions } from "./options.ts";

/** `owner.json`. */
export interface Owner {
  version: 1;
  /** In the name of every job. It is random, so a folder that was made anew claims no job of the one before it. */
  mark: string;
  path: string;
}

/** The same for every pod, whose folder is its argument. No text of a pod is in it. */
function jobScript(nodejs: string, bundle: string, prologue: string): string {
  // `module` is a function that only a login shell has.
  return `#!/bin/bash${prologue.trim() ? " -l" : ""}
farlet_pod=$1
trap 'echo "${jobWords.prologue}: $BASH_COMMAND" >&2' ERR
set -e
${prologue.replaceAll("\r\n", "\n")}
set +e
trap - ERR
command -v ${shellQuote(nodejs)} >/dev/null || { echo "${jobWords.nodejs}" ${shellQuote(nodejs)} "- set the key nodejs" >&2; exit 127; }
export ${jobVariables.id}="$SLURM_JOB_ID" ${jobVariables.host}="$SLURMD_NODENAME" ${jobVariables.submitHost}="$SLURM_SUBMIT_HOST"
unset NODE_OPTIONS
# A network file system may show new files late.
for ((try = 0; try < 60; try++)); do
  [ -e "$farlet_pod/spec.json" ] && [ -e ${shellQuote(bundle)} ] && break
  sleep 1
done
exec ${[nodejs, ...nodeFlags, bundle].map(shellQuote).join(" ")} "$farlet_pod"
`;
}

function jobEnvironment(): string {
  const user = process.env.USER ?? process.env.LOGNAME ?? nameOfUser();
  const variables = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: homedir(), USER: user, LOGNAME: user };
  return Object.entries(variables)
    .map(([name, value]) => `${name}=${value}\0`)
    .join("");
}

function nameOfUser(): string {
  try {
    return userInfo().username;
  } catch {
    return `${process.getuid?.()}`;
  }
}

export function workFolderPath({ options, baseDir, node, clusterId }: ProviderContext<SlurmOptions>): string {
  const path = join(resolvePath(baseDir, options.workDir), `${node}-${clusterId.slice(0, 8)}`);
  if (/[%\\]/.test(path)) throw new Error(`workDir may not hold % or \\, which Slurm reads as patterns: ${path}`);
  return path;
}

export function ownerFileOf(workFolder: string): string {
  return join(workFolder, "owner.json");
}

/** One entry's private part of `workDir`, which the login node and the compute nodes see at the same path. */
export class WorkFolder {
  readonly path: string;
  readonly owner: Owner;
  readonly announcements: string;
  readonly site: string;
  readonly images: string;
  /** By `performance.now`. */
  lastAbsentAt = -Infinity;
  readonly #script: () => string;

  constructor(context: ProviderContext<SlurmOptions>) {
    const { options, baseDir } = context;
    const path = (this.path = workFolderPath(context));
    this.announcements = join(path, "started");
    this.site = join(path, "site.json");
    this.images = join(path, "images");
    mkdirSync(this.announcements, { recursive: true, mode: 0o700 });
    const { uid, mode } = statSync(path);
    if (uid !== process.geteuid?.() || (mode & 0o022) !== 0) {
      throw new Error(`${path} must be yours, and closed to other users: jobs run what is in it`);
    }
    const ownerFile = ownerFileOf(path);
    createExclusive(ownerFile, JSON.stringify({ version: 1, mark: randomBytes(4).toString("hex") }));
    this.owner = { ...(readVersioned<Owner>(ownerFile, 1) as Owner), path };

    const nodejs = options.nodejs === undefined ? process.execPath : programAt(baseDir, options.nodejs);
    const bundle = bundleInstaller(path);
    this.#script = (): string => installByHash(path, "job", "sh", jobScript(nodejs, bundle(), options.prologue));
  }

  podFolder(node: string, uid: string): string {
    if (!/^[\w-]+$/.test(uid)) throw new Error(`"${uid}" is no UID`);
    return join(this.path, "pods", node, uid);
  }

  announcementOf(uid: string): string {
    return join(this.announcements, `${uid}.json`);
  }

  pods(): { node: string; uid: string }[] {
    const folders = (path: string): string[] =>
      readdirSync(path, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
    const root = join(this.path, "pods");
    makeFolder(this.path, root, 0o700);
    return folders(root).flatMap((node) => folders(join(root, node)).map((uid) => ({ node, uid })));
  }

  /** Removes the announcements that a crash in the removal of their pods has left. */
  retainAnnouncements(uids: ReadonlySet<string>): void {
    for (const name of readdirSync(this.announcements)) {
      if (!uids.has(name.replace(/\..*/, ""))) rmSync(join(this.announcements, name), { force: true });
    }
  }

  /** Of its file system, which holds the pods' emptyDir volumes and logs. */
  size(): number {
    const { blocks, bsize } = statfsSync(this.path);
    return blocks * bsize;
  }

  isPresent(): boolean {
    const isPresent = readTail(ownerFileOf(this.path), 1024).includes(this.owner.mark);
    if (!isPresent) this.lastAbsentAt = performance.now();
    return isPresent;
  }

  /** Throws if the folder has gone, as when its file system is not mounted. */
  check(): void {
    if (!this.isPresent()) {
      throw new Error(
        `the work folder ${this.path} is not there: mount it again, or if it was deleted, restart farlet`,
      );
    }
  }

  /** Throws unless pods of that node can be given their folders now. */
  prepare(node: string): void {
    this.check();
    makeFolder(this.path, join(this.path, "pods", node), 0o700);
  }

  /** What follows a job's options on sbatch's command line. Nothing of farlet's own environment reaches the job. */
  sbatchArguments(name: string, { path, errors }: { path: string; errors: string }): string[] {
    const environment = installByHash(this.path, "job", "env", jobEnvironment());
    const own = [`--job-name=${name}`, `--chdir=${path}`, `--output=${errors}`, `--export-file=${environment}`];
    // With a file, sbatch first clears its own variables, so ALL is the file's. Without ALL, Slurm 26.05 drops those.
    return ["--parsable", "--no-requeue", "--export=ALL", ...own, this.#script(), path];
  }
}
