import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { resolvePath, shellQuote } from "../../exports/host.ts";
import {
  bundleInstaller,
  jobVariables,
  jobWords,
  nodeFlags,
  type PodFolder,
  programAt,
  type Site,
} from "../../exports/pods.ts";
import type { ProviderContext, UsageContext } from "../../exports/sdk.ts";
import type { SlurmOptions } from "./options.ts";

/** `owner.json`. */
export interface Owner {
  version: 1;
  /** In the name of every job. It is random, so a folder that was made anew claims no job of the one before it. */
  mark: string;
  path: string;
}

/** The same for every job. Its arguments are the supervisor's. No text of a pod is in it. */
function jobScript(nodejs: string, bundle: string, prologue: string): string {
  // `module` is a function that only a login shell has.
  return `#!/bin/bash${prologue.trim() ? " -l" : ""}
farlet_arguments=("$@")
unset SLURM_CLUSTERS SLURM_SACK_SOCKET
trap 'echo "${jobWords.prologue}: $BASH_COMMAND" >&2' ERR
set -e
${prologue.replaceAll("\r\n", "\n")}
set +e
trap - ERR
command -v ${shellQuote(nodejs)} >/dev/null || { echo "${jobWords.nodejs}" ${shellQuote(nodejs)} "- set the key nodejs" >&2; exit 127; }
export ${jobVariables.id}="$SLURM_JOB_ID" ${jobVariables.host}="$SLURMD_NODENAME" ${jobVariables.hosts}="$SLURM_JOB_NODELIST" ${jobVariables.submitHost}="$SLURM_SUBMIT_HOST"
unset NODE_OPTIONS
# A network file system may show new files late.
for ((try = 0; try < 60; try++)); do
  [ -e "$farlet_arguments/spec.json" ] && [ -e ${shellQuote(bundle)} ] && break
  sleep 1
done
exec ${[nodejs, ...nodeFlags, bundle].map(shellQuote).join(" ")} "\${farlet_arguments[@]}"
`;
}

export interface JobRequest {
  name: string;
  /** sbatch's options for each. */
  components: readonly (readonly string[])[];
  scriptArguments?: readonly string[];
}

type Account = Awaited<ReturnType<Site["account"]>>;

function jobEnvironment({ user, home }: Account): string {
  const variables = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: home, USER: user, LOGNAME: user };
  return Object.entries(variables)
    .map(([name, value]) => `${name}=${value}\0`)
    .join("");
}

export function workFolderPath({ options, baseDir, node, clusterId }: UsageContext<SlurmOptions>): string {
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
  /** The file in which jobs look up their host. */
  readonly siteFacts: string;
  readonly images: string;
  /** Has a folder for each allocation that pods share. */
  readonly allocations: string;
  /** Where jobs offer each other direct paths to their pods. */
  readonly direct: string;
  /** By `performance.now`. */
  lastAbsentAt = -Infinity;
  readonly #site: Site;
  readonly #account: Account;
  readonly #script: () => Promise<string>;
  #jobFiles: Promise<[environment: string, script: string]> | undefined;

  private constructor({ options, baseDir }: ProviderContext<SlurmOptions>, site: Site, owner: Owner, account: Account) {
    const { path } = owner;
    this.#site = site;
    this.#account = account;
    this.path = path;
    this.owner = owner;
    this.announcements = join(path, "started");
    this.siteFacts = join(path, "site.json");
    this.direct = join(path, "direct");
    this.allocations = join(path, "allocations");
    this.images = join(path, "images");
    const nodejs = options.nodejs === undefined ? account.nodejs : programAt(baseDir, options.nodejs);
    const bundle = bundleInstaller(site, path);
    this.#script = async () =>
      site.installByHash(path, "job", "sh", jobScript(nodejs, await bundle(), options.prologue));
  }

  static async open(context: ProviderContext<SlurmOptions>, site: Site): Promise<WorkFolder> {
    const path = workFolderPath(context);
    if (!(await site.makePrivateFolder(path))) {
      throw new Error(`${path} must be yours, and closed to other users: jobs run what is in it`);
    }
    for (const name of ["started", "pods"]) await site.makeFolder(path, join(path, name), 0o700);
    await site.createExclusive(ownerFileOf(path), JSON.stringify({ version: 1, mark: randomBytes(4).toString("hex") }));
    const owner = (await site.readRecord(ownerFileOf(path), 1)) as Owner;
    return new WorkFolder(context, site, { ...owner, path }, await site.account());
  }

  podFolder(node: string, uid: string): string {
    if (!/^[\w-]+$/.test(uid)) throw new Error(`"${uid}" is no UID`);
    return join(this.path, "pods", node, uid);
  }

  announcementOf(uid: string): string {
    return join(this.announcements, `${uid}.json`);
  }

  async pods(): Promise<{ node: string; uid: string }[]> {
    const folders = async (...names: string[]): Promise<string[]> =>
      (await this.#site.list(join(this.path, "pods", ...names))).flatMap(({ name, isFolder }) =>
        isFolder ? name : [],
      );
    const podsOf = async (node: string): Promise<{ node: string; uid: string }[]> =>
      (await folders(node)).map((uid) => ({ node, uid }));
    return (await Promise.all((await folders()).map(podsOf))).flat();
  }

  /** Of the allocations that pods share. */
  async sharedKeys(): Promise<string[]> {
    const entries = (await this.#site.exists(this.allocations)) ? await this.#site.list(this.allocations) : [];
    return entries.flatMap(({ name, isFolder }) => (isFolder && /^[\w-]+$/.test(name) ? name : []));
  }

  /** Removes the announcements that a crash in the removal of their pods or allocations has left. */
  async retainAnnouncements(uids: ReadonlySet<string>): Promise<void> {
    for (const { name } of await this.#site.list(this.announcements)) {
      if (!uids.has(name.replace(/\..*/, ""))) await this.#site.removeFile(join(this.announcements, name));
    }
  }

  /** Of its file system, which holds the pods' emptyDir volumes and logs. */
  async size(): Promise<number> {
    const { blocks, bsize } = await this.#site.diskFigures(this.path);
    return blocks * bsize;
  }

  /** Throws if the site does not answer, which says neither yes nor no. */
  async isPresent(read = this.#site.readTail): Promise<boolean> {
    const isPresent = (await read(ownerFileOf(this.path), 1024)).includes(this.owner.mark);
    if (!isPresent) this.lastAbsentAt = performance.now();
    return isPresent;
  }

  /** Throws if the folder has gone, as when its file system is not mounted. */
  async check(read?: Site["readTail"]): Promise<void> {
    if (await this.isPresent(read)) return;
    throw new Error(`the work folder ${this.path} is not there: mount it again, or if it was deleted, restart farlet`);
  }

  /** Throws unless pods of that node can be given their folders now. A job's files are installed while its pod is planned. */
  async prepare(node: string, forJob: boolean): Promise<void> {
    const making = this.#site.makeFolder(this.path, join(this.path, "pods", node), 0o700);
    making.catch(() => {});
    await this.check();
    await making;
    if (forJob) (this.#jobFiles = this.#installJobFiles()).catch(() => {});
  }

  #installJobFiles(): Promise<[environment: string, script: string]> {
    return Promise.all([
      this.#site.installByHash(this.path, "job", "env", jobEnvironment(this.#account)),
      this.#script(),
    ]);
  }

  /** sbatch's command line for a job of one or several components. Nothing of farlet's own environment reaches the job. */
  async sbatchArguments(
    { name, components, scriptArguments = [] }: JobRequest,
    { path, errors }: Pick<PodFolder, "path" | "errors">,
  ): Promise<string[]> {
    const [environment, script] = await (this.#jobFiles ?? this.#installJobFiles());
    const own = [`--job-name=${name}`, `--chdir=${path}`, `--output=${errors}`, `--export-file=${environment}`];
    // With a file, sbatch first clears its own variables, so ALL is the file's. Without ALL, Slurm 26.05 drops those.
    const each = components.flatMap((options) => [
      ":",
      ...options,
      "--parsable",
      "--no-requeue",
      "--export=ALL",
      ...own,
    ]);
    return [...each.slice(1), script, path, ...scriptArguments];
  }
}
