// MPI pods of an ordinary user, at a site with two compute hosts, on its login node and over SSH.

import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, describe, expect, test } from "vitest";
import { ignoringErrors } from "../../src/data/errors.ts";
import { processIds, signalProcess } from "../../src/host/process-identity.ts";
import type { Container, Pod, PodSpec } from "../../src/kube/api/types.ts";
import { temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost, type Host } from "../support/far-host.ts";
import { mpiSoftware } from "../support/mpi.ts";
import { measuredPods } from "../support/node-stats.ts";
import { condition, firstContainer } from "../support/pods.ts";
import { sharingTools, smallHosts, smallPool } from "../support/sharing.ts";
import { useSite, type SlurmNode } from "../support/slurm-node.ts";
import { useSshSite } from "../support/ssh-site.ts";

type Site = SlurmNode & { slurm: { far: Host; farther: Host } };

const annotated = (options: Record<string, string>) => ({
  annotations: Object.fromEntries(Object.entries(options).map(([name, value]) => [`slurm.farlet.io/${name}`, value])),
});
const onBothHosts = { nodes: "2", ntasks: "4", "ntasks-per-node": "2" };
const eachRank = (line: (rank: number, host: string) => string) =>
  ["far", "far", "farther", "farther"].map((host, rank) => line(rank, host));
/** A rank that ran alone would be rank 0 of 1, and have the sum 1. */
const summed = eachRank((rank, host) => `rank ${rank} of 4 on ${host} has the sum 10`);
const endOf = (pod: Pod) => firstContainer(pod)?.state?.terminated;
const inWork = { volumeMounts: [{ name: "work", mountPath: "/work" }] };
const withWork = { volumes: [{ name: "work", emptyDir: {} }] };
const idle = "while :; do sleep 600 & wait; done";

let software: Awaited<ReturnType<typeof mpiSoftware>>;

function useMpi(node: Site) {
  const { create, clear, queue } = sharingTools(node);
  const hosts = () => [node.slurm.far, node.slurm.farther];
  let image = "";
  beforeAll(async () => {
    for (const name of ["far", "farther"] as const) {
      await node.slurm.stopHost(name);
      software.equip(node.slurm[name]);
      await node.slurm.startHost(name);
    }
    image = (await node.registry.push("mpi:1", software.image)).reference;
  });

  /** On the compute hosts, by their command lines. */
  function processes(pattern: RegExp) {
    const spaces = hosts().map(({ pid }) => readlinkSync(`/proc/${pid}/ns/net`));
    const matches = (pid: number) =>
      spaces.includes(readlinkSync(`/proc/${pid}/ns/net`)) &&
      pattern.test(readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim());
    return processIds().filter((pid) => ignoringErrors(() => matches(pid)));
  }
  const running = () => processes(/^sleep 600|luajit|--rank$|farlet-launcher|squashfuse|srun /);
  afterEach(async () => {
    await clear();
    await eventually(queue).toEqual([]);
    await eventually(running).toEqual([]);
  });

  const resources = { requests: { cpu: "1", memory: "512Mi" } };
  return {
    create,
    processes,
    running,
    ranks: (name: string, mpi: string, script: string, more: Partial<Container> = {}, spec: Partial<PodSpec> = {}) =>
      create(name, node.shell(script, { image, resources, ...more }), annotated({ ...onBothHosts, mpi }), spec),
    lines: async (name: string, ...flags: string[]) =>
      (await node.pods.logs(name, ...flags)).split("\n").filter(Boolean).sort(),
    ended: (name: string) => node.pods.until(name, ({ status }) => /Succeeded|Failed/.test(status?.phase ?? "")),
    inMemory: ({ metadata }: Pod) =>
      hosts().flatMap((host) => host.exec("ls", "/dev/shm").match(new RegExp(`.*${metadata.uid}.*`, "g")) ?? []),
  };
}

function testEverywhere(node: Site, { ranks, lines, ended, running, inMemory }: ReturnType<typeof useMpi>) {
  test.for([
    ["Open MPI", "pmix", "openmpi"],
    ["MPICH", "pmi2", "mpich"],
  ])("%s has one world on both hosts through %s", async ([, type, library]) => {
    await ranks(library, type, `mpi ${library}`, inWork, withWork);
    const pod = await ended(library);
    expect(await lines(library)).toEqual(summed);
    expect(pod.status).toMatchObject({ phase: "Succeeded", podIP: node.slurm.far.address });
    expect(inMemory(pod)).toEqual([]);
  });

  test("a failed rank stops the others, and fails the pod with its code and message", async () => {
    const fail = `until [ -e /work/0 -a -e /work/1 -a -e /work/2 ]; do sleep 0.1; done; echo why >/dev/termination-log; exit 7`;
    const script = `trap 'echo stopped $SLURM_PROCID; exit 99' TERM; touch /work/$SLURM_PROCID
      if [ $SLURM_PROCID = 3 ]; then ${fail}; fi; ${idle}`;
    const spec = { ...withWork, terminationGracePeriodSeconds: 30 };
    await ranks("fails", "pmix", script, inWork, spec);
    const pod = await ended("fails");
    expect([pod.status?.phase, endOf(pod)]).toMatchObject(["Failed", { exitCode: 7, message: "why\n" }]);
    expect(await lines("fails")).toEqual(["stopped 0", "stopped 1", "stopped 2"]);
    await eventually(() => node.pods.events("fails")).toContainEqual(
      expect.objectContaining({ reason: "RankFailed", message: expect.stringMatching(/^Rank 3 on farther .* 7/) }),
    );
  });

  test("each rank has its volumes, its GPU and the API, and rank 0 takes probes and exec", async () => {
    const secret = (word: string) =>
      node.pods.kubectl(["apply", "-f", "-"], {
        input: `{ apiVersion: v1, kind: Secret, metadata: { name: word }, stringData: { word: ${word} } }`,
      });
    await secret("old");
    const script = `touch /dev/shm/$SLURM_PROCID /memory/$SLURM_PROCID
      until [ $(ls /dev/shm | wc -l) = 2 -a $(ls /memory | wc -l) = 2 ]; do sleep 0.1; done
      api=$( (printf 'GET / HTTP/1.0\\r\\n\\r\\n'; sleep 1) | nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT | grep -o HTTPS)
      echo $SLURM_PROCID $HOSTNAME $(cat /work/input /secret/word) gpu $CUDA_VISIBLE_DEVICES $api $(ls /dev/shm)
      [ $SLURM_PROCID != 0 ] || httpd -p 8080
      [ $SLURM_PROCID != 3 ] || (dd if=/dev/zero bs=64M count=1 2>/dev/null | sleep 600) &
      until grep -q new /secret/word; do sleep 0.2; done; echo renewed $SLURM_PROCID; ${idle}`;
    const volumeMounts = ["work", "memory", "secret"].map((name) => ({ name, mountPath: `/${name}` }));
    const container = {
      volumeMounts,
      resources: { limits: { "nvidia.com/gpu": "1" } },
      startupProbe: { exec: { command: ["test", "-e", "/dev/shm/0"] }, periodSeconds: 1, failureThreshold: 100 },
      readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
    };
    await ranks("whole", "pmix", script, container, {
      initContainers: [node.shell("echo prepared >/work/input", { name: "prepare", volumeMounts })],
      volumes: [
        { name: "work", emptyDir: {} },
        { name: "memory", emptyDir: { medium: "Memory" } },
        { name: "secret", secret: { secretName: "word" } },
      ],
    });
    const pod = await node.pods.ready("whole");
    await eventually(() => lines("whole")).toEqual(
      eachRank((rank, host) => `${rank} ${host} prepared old gpu ${rank % 2} HTTPS ${rank < 2 ? "0 1" : "2 3"}`),
    );
    const exec = ["exec", "-i", "whole", "-c", "c", "--"];
    const answer = await node.pods.tryKubectl([...exec, "sh", "-c", "echo $SLURM_PROCID; cat; exit 3"], {
      input: "in",
    });
    expect(answer).toMatchObject({ code: 3, stdout: "0\nin" });
    expect((await node.pods.tryKubectl([...exec, "absent"])).stderr).toContain("executable file not found");
    const memoryInUse = async () => (await measuredPods(node))[0]?.containers[0]?.memory.workingSetBytes ?? 0;
    await eventually(memoryInUse).toBeGreaterThan(2 ** 26);
    await secret("new");
    await eventually(async () => (await lines("whole")).slice(4)).toEqual(eachRank((rank) => `renewed ${rank}`));

    // These ranks are killed for their pod, and not by Slurm.
    await node.pods.kubectl(["delete", "pod", "whole"]);
    await eventually(running).toEqual([]);
    expect(inMemory(pod)).toEqual([]);
  });
}

describe.skipIf(missingForFarHost() && !process.env.CI)("an MPI pod", () => {
  beforeAll(async () => void (software = await mpiSoftware()));

  describe("on the login node", () => {
    const scratch = temporaryDir();
    const settings = [...smallHosts.settings!, "KillWait=30", `TmpFS=${scratch}/%n`];
    beforeAll(() => {
      chmodSync(scratch, 0o755);
      for (const name of ["far", "farther", "shm"]) execFileSync("mkdir", ["-m1777", join(scratch, name)]);
    });
    const node = useSite(smallPool, { slurm: { ...smallHosts, settings } });
    const tools = useMpi(node);
    const { create, ranks, lines, ended, processes, running, inMemory } = tools;
    testEverywhere(node, tools);

    /** Each rank counts its signals for a second, and then does `after`. */
    async function signalled(name: string, after: string, terminationGracePeriodSeconds = 30) {
      const script = `exec 2>/dev/null; trap 'n=$((n + 1))' TERM; echo up
        until [ "$n" ]; do sleep 0.1; done; sleep 0.5; sleep 0.5
        echo rank $SLURM_PROCID had $n; ${after}`;
      await ranks(name, "pmi2", script, { image: node.image }, { terminationGracePeriodSeconds });
      await node.pods.ready(name);
      await eventually(() => lines(name)).toEqual(eachRank(() => "up"));
      return node.jobOf(name);
    }
    const hadOneEach = [...eachRank((rank) => `rank ${rank} had 1`), ...eachRank(() => "up")];

    test("ends with the code of MPI_Abort, and leaves no Secret on a host", async () => {
      await ranks("aborts", "pmix", "mpi openmpi 2 42");
      const pod = await ended("aborts");
      expect(endOf(pod)?.exitCode).toBe(42);
      expect(await lines("aborts")).toContain("rank 2 gives up");
      expect(inMemory(pod)).toEqual([]);
    });

    test("has one world on hosts that share their /dev/shm", async ({ onTestFinished }) => {
      for (const host of [node.slurm.far, node.slurm.farther]) {
        host.exec("mount", "-n", "--bind", join(scratch, "shm"), "/dev/shm");
        onTestFinished(() => void host.exec("umount", "-nl", "/dev/shm"));
      }
      await ranks("close", "pmix", "mpi openmpi");
      expect([(await ended("close")).status?.phase, await lines("close")]).toEqual(["Succeeded", summed]);
    });

    test("restarts all its ranks within its job", async () => {
      const script = `[ $SLURM_PROCID != 2 ] || ! mkdir /work/failed 2>/dev/null || exit 5; exec mpi openmpi`;
      const spec = { ...withWork, restartPolicy: "OnFailure" };
      await ranks("again", "pmix", script, inWork, spec);
      const pod = await node.pods.phase("again", "Succeeded");
      expect(firstContainer(pod)).toMatchObject({ restartCount: 1, lastState: { terminated: { exitCode: 5 } } });
      expect(await lines("again")).toEqual(summed);
      expect(await node.jobsFor(pod)).toHaveLength(1);
    });

    test("gives each rank one stop signal and the grace period, and then kills it", async () => {
      await signalled("stubborn", idle, 5);
      await node.pods.kubectl(["patch", "pod", "stubborn", "-p", '{"spec":{"activeDeadlineSeconds":1}}']);
      await node.pods.until("stubborn", (pod) => endOf(pod)?.exitCode === 137);
      expect(await lines("stubborn")).toEqual(hadOneEach);
      await eventually(running).toEqual([]);
    });

    test("fails when its job is cancelled, though each rank saves its work and exits with 0", async () => {
      await node.slurm.run("scancel", await signalled("cancelled", "exit 0"));
      const pod = await ended("cancelled");
      expect(pod.status).toMatchObject({ phase: "Failed", reason: "SlurmJobCancelled" });
      expect(await lines("cancelled")).toEqual(hadOneEach);
      expect(inMemory(pod)).toEqual([]);
    });

    test("adds no signal to Slurm's when it is preempted at once", async () => {
      // Slurm signals a step twice here, so the stop signal is another one, which only farlet sends.
      const { reference: image } = await node.registry.push("own-signal:1", { config: { StopSignal: "SIGUSR1" } });
      const script = `exec 2>/dev/null; trap told=1 TERM; trap 'echo USR1' USR1; echo up
        until [ "$told" ]; do sleep 0.1; done; sleep 0.5; sleep 0.5; echo saved`;
      await ranks("sudden", "pmi2", script, { image });
      await node.pods.ready("sudden");
      await eventually(() => lines("sudden")).toEqual(eachRank(() => "up"));
      await node.slurm.preempt(await node.jobOf("sudden"));
      expect((await ended("sudden")).status).toMatchObject({ phase: "Failed", reason: "SlurmJobPreempted" });
      expect(await lines("sudden")).toEqual([...eachRank(() => "saved"), ...eachRank(() => "up")]);
    });

    test("is disrupted at the start of preemption's GraceTime", async ({ onTestFinished }) => {
      await node.slurm.run("scontrol", "update", "PartitionName=main", "GraceTime=60");
      onTestFinished(async () => {
        await node.slurm.run("scontrol", "update", "PartitionName=main", "GraceTime=0");
      });
      await node.slurm.preempt(await signalled("preempted", "exit 0"));
      const pod = await ended("preempted");
      expect(pod.status).toMatchObject({ phase: "Failed", reason: "SlurmJobPreempted" });
      expect(condition(pod, "DisruptionTarget")?.status).toBe("True");
      expect(await lines("preempted")).toEqual(hadOneEach);
    });

    test.for([
      ["supervisor", /\.cjs \S.*\/[\da-f-]{36}$/, 1],
      ["task", /^\S+node .*--rank$/, 4],
    ] as const)("leaves no rank when a %s is killed", async ([name, pattern, count]) => {
      await signalled(name, idle, 1);
      const found = processes(pattern);
      expect(found).toHaveLength(count);
      signalProcess(found.at(-1)!, "SIGKILL");
      expect((await ended(name)).status?.phase).toBe("Failed");
      await eventually(running).toEqual([]);
    });

    test("says which rank cannot start, and that a site lacks the plugin", async ({ onTestFinished }) => {
      await ranks("absent", "pmi2", "", { image: node.image, command: ["absent"] });
      const message = expect.stringMatching(/^Rank \d on far(ther)?: .*executable file not found/);
      expect(endOf(await ended("absent"))).toMatchObject({ reason: "StartError", message });
      onTestFinished(software.hidePmix(node.slurm.far));
      await ranks("lacking", "pmix", "true", { image: node.image });
      expect(endOf(await ended("lacking"))?.message).toContain("has no working MPI plugin pmix");
    });

    test("with that annotation alone has one rank, and stays out of the pool", async () => {
      const pod = await create("single", node.shell("echo $SLURM_PROCID of $SLURM_NTASKS"), annotated({ mpi: "pmi2" }));
      await ended("single");
      expect(await lines("single")).toEqual(["0 of 1"]);
      expect(await node.jobsFor(pod)).toHaveLength(1);
    });

    test("without the annotation is refused several hosts", async () => {
      await create("spread", node.shell("true"), annotated(onBothHosts));
      const message = expect.stringMatching(/--nodes=2 .*slurm.farlet.io\/mpi.*slurm.farlet.io\/gang/);
      expect((await ended("spread")).status).toMatchObject({ reason: "InvalidSlurmOption", message });
    });
  });

  describe("over SSH", () => {
    const node = useSshSite({}, { slurm: smallHosts });
    testEverywhere(node, useMpi(node));
  });
});
