import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container, Pod, PodSpec } from "../../src/kube/api/types.ts";
import type { SlurmOptions } from "../../src/testing.ts";
import { cluster, temporaryDir, uniqueName } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { slurmWithTwoFarHosts } from "./far-host.ts";
import { FarletProcess } from "./farlet.ts";
import { apptainerPath, startRegistry, type Registry } from "./images.ts";
import { lendToNobody, type Nobody } from "./nobody.ts";
import { shell, workspace, type Workspace } from "./pods.ts";
import { ownSlurm, type TestSlurm } from "./slurm.ts";

export type SlurmNode = ReturnType<typeof useSlurmNode>;

export const jobIdKey = "slurm.farlet.io/job-id";

interface Settings {
  slurm?: SlurmOptions;
  /** In place of `ownSlurm`. */
  startSlurm?: (options?: SlurmOptions) => Promise<TestSlurm>;
  /** Of the namespace's pods. Default: `main`. */
  partition?: string;
  provider?: object;
  otherProviders?: object[];
  /** Further keys of farlet's configuration. */
  config?: object;
  env?: NodeJS.ProcessEnv;
  /** Leaves out the scripts that log calls. */
  unwatched?: boolean;
  /** Runs farlet as `nobody`. It needs `unwatched`, and a Slurm that takes other users' jobs. */
  asNobody?: boolean;
}

/** Slurm's real programs behind scripts that log each call of farlet's. While `before-NAME` or `after-NAME` exists, a call waits there. */
function watchedPrograms(dir: string, binDir: string) {
  mkdirSync(dir);
  for (const name of ["sbatch", "squeue", "sinfo", "scancel", "scontrol", "srun"]) {
    const hold = (at: string) => `while [ -e "${dir}/${at}-${name}" ]; do echo $$ >"${dir}/held"; sleep 0.05; done`;
    const call = `${hold("before")}\n"${binDir}/${name}" "$@" >"${dir}/$$"; code=$?\n${hold("after")}`;
    const inJob = `[ -z "$SLURM_JOB_ID" ] || exec "${binDir}/${name}" "$@"`;
    const script = `#!/bin/sh\n${inJob}\necho "${name} $*" >>"${dir}/calls"\n${call}\ncat "${dir}/$$"; rm "${dir}/$$"; exit $code\n`;
    writeFileSync(join(dir, name), script, { mode: 0o755 });
  }
}

/** The pods' folders and announcements. What is in the folders comes and goes too fast to be listed. */
function podFiles(workDir: string) {
  const within = (folder: string) => readdirSync(join(workDir, folder)).map((name) => join(folder, name));
  return within("").flatMap((own) => [...within(join(own, "started")), ...within(join(own, "pods")).flatMap(within)]);
}

/** A site as users have it: root runs a Slurm with two compute hosts, and farlet and its jobs are an ordinary user's. */
export function useSite(provider: object = {}, settings: Settings = {}) {
  const node = useSlurmNode({
    ...settings,
    startSlurm: slurmWithTwoFarHosts,
    unwatched: true,
    asNobody: true,
    provider,
  });
  return node as typeof node & { slurm: Awaited<ReturnType<typeof slurmWithTwoFarHosts>> };
}

/** A private Slurm with farlet on it, a registry with a busybox image, and a namespace. */
export function useSlurmNode(settings: Settings = {}) {
  const prefix = uniqueName("hpc");
  const dir = temporaryDir();
  const fixture = {
    prefix,
    node: `${prefix}-${settings.partition ?? "main"}`,
    workDir: join(dir, "work dir"),
    binDir: join(dir, "bin"),
    image: "",
    slurm: undefined as unknown as TestSlurm,
    farlet: undefined as unknown as FarletProcess,
    pods: undefined as unknown as Workspace,
    registry: undefined as unknown as Registry,
    shell: (script: string, more: Partial<Container> = {}) => shell(script, { image: fixture.image, ...more }),
    start: () => fixture.farlet.start(settings.env),
    /** Creates a pod that runs a script once, with these flags for sbatch. */
    run: (name: string, script: string, flags?: string, spec: Partial<PodSpec> = {}) =>
      fixture.pods.apply(
        name,
        { restartPolicy: "Never", containers: [fixture.shell(script)], ...spec },
        { annotations: flags === undefined ? {} : { "slurm.hpk.io/flags": flags } },
      ),
    async jobOf(this: void, name: string) {
      const pod = await fixture.pods.until(name, ({ metadata }) => metadata.annotations?.[jobIdKey]);
      return pod.metadata.annotations![jobIdKey];
    },
    /** `ID STATE` of each job that Slurm has for the pod. */
    async jobsFor({ metadata }: Pod) {
      const lines = (await fixture.slurm.run("squeue", "-h", "-t", "all", "-o", "%i %T %j")).split("\n");
      return lines.filter((line) => line.endsWith(metadata.uid)).map((line) => line.split(" ", 2).join(" "));
    },
    calls: (program: string) =>
      readFileSync(join(fixture.binDir, "calls"), "utf8")
        .split("\n")
        .filter((line) => line.startsWith(`${program} `)),
    filesOf: ({ metadata }: Pod) => podFiles(fixture.workDir).filter((path) => path.includes(metadata.uid)),
    getNode: (partition = "main") => fixture.pods.client.find(resources.nodes, { name: `${prefix}-${partition}` }),
  };
  let user: Nobody | undefined;
  beforeAll(async () => {
    if (settings.asNobody) user = await lendToNobody();
    user?.give(dir);
    [fixture.slurm, fixture.registry] = await Promise.all([
      (settings.startSlurm ?? ownSlurm)(settings.slurm),
      startRegistry(),
    ]);
    fixture.image = (await fixture.registry.push("busybox:1")).reference;
    watchedPrograms(fixture.binDir, fixture.slurm.binDir);
    const { workDir } = fixture;
    const binDir = settings.unwatched ? fixture.slurm.binDir : fixture.binDir;
    const own = { workDir, binDir, apptainer: await apptainerPath(), scratchDir: dir, pollInterval: "1s" };
    const providers = [
      { type: "slurm", node: prefix, ...own, ...settings.provider },
      ...(settings.otherProviders ?? []),
    ];
    fixture.farlet = new FarletProcess(cluster, { providers, ...settings.config }, user);
    [fixture.pods] = await Promise.all([workspace(cluster, fixture.node), fixture.start()]);
  });
  afterAll(async () => {
    // Only a deletion frees what a pod holds outside its folder, such as its shared memory.
    try {
      await fixture.pods.kubectl(["delete", "pods", "--all", "--grace-period=1", "--wait=false"]);
      await eventually(() => fixture.slurm.run("squeue", "-h", "-o", "%j %T")).toBe("");
    } finally {
      await fixture.farlet.dispose();
      await Promise.all([fixture.slurm.stop(), fixture.registry.stop()]);
      fixture.pods.close();
      await user?.remove();
    }
  });
  return fixture;
}
