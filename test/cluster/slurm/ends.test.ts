// Jobs that Slurm ends, and the nodes of partitions that change.

import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { processesNaming } from "../../support/processes.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const small = { cpus: 4, memoryMiB: 1000 };
const node = useSlurmNode({
  slurm: {
    hosts: [
      { name: "n1", cpus: 32, memoryMiB: 16_000, gpus: 2 },
      { name: "frail", ...small },
      { name: "drained", ...small },
      { name: "off", ...small, down: true },
    ],
    partitions: [
      { name: "main", hosts: ["n1", "off"] },
      { name: "Big_GPU", hosts: ["n1", "off"] },
      { name: "frail", hosts: ["frail"] },
      { name: "drained", hosts: ["drained"] },
    ],
    settings: [
      "ReturnToService=0",
      "KillWait=15",
      "JobAcctGatherType=jobacct_gather/linux",
      "JobAcctGatherFrequency=task=1",
      "JobAcctGatherParams=OverMemoryKill",
    ],
  },
  provider: {
    overcommit: 2,
    fileDelay: "5s",
    prologue: '[ "$SLURM_JOB_ACCOUNT" != broken ] || { echo no such module; false; }',
  },
});

const polite = "trap 'exit 0' TERM; echo up; sleep 600 & wait";

async function running(name: string, flags?: string) {
  await node.run(name, polite, flags);
  await eventually(() => node.pods.logs(name)).toBe("up\n");
  return node.jobOf(name);
}

async function expectFailure(name: string, reason: string, words: string) {
  const pod = await node.pods.until(name, ({ status }) => /Succeeded|Failed/.test(status?.phase ?? ""));
  expect(pod.status).toMatchObject({ phase: "Failed", reason, message: expect.stringContaining(words) });
  return pod;
}

describe.concurrent("a pod fails", () => {
  test("at its time limit, although it exits with 0", async () => {
    const id = await running("timeout", "--time=5");
    await node.slurm.run("scontrol", "update", `JobId=${id}`, "EndTime=now+1");
    const pod = await expectFailure("timeout", "DeadlineExceeded", "time limit");
    expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(0);
  });

  test("when its waiting job is cancelled", async () => {
    await node.run("held", "true", "--hold");
    await node.slurm.run("scancel", await node.jobOf("held"));
    await expectFailure("held", "SlurmJobCancelled", "CANCELLED");
  });

  test("when its job alone is signalled", async () => {
    await node.slurm.run("scancel", "--batch", "--signal=TERM", await running("signalled"));
    await expectFailure("signalled", "SlurmJobSignalled", "signal");
  });

  test("with its host", async () => {
    await running("stranded", "--partition=frail");
    await node.slurm.run("scontrol", "update", "NodeName=frail", "State=DOWN", "Reason=test");
    const pod = await expectFailure("stranded", "SlurmNodeFail", "NODE_FAIL");
    expect(condition(pod, "DisruptionTarget")).toMatchObject({ status: "True", reason: "SlurmNodeFail" });
    await eventually(async () => condition(await node.getNode("frail"), "Ready")?.reason).toBe("NoUsableHosts");
  });

  test("when it outgrows its memory", async () => {
    await node.run("greedy", "head -c 400000000 /dev/zero | tr '\\0' x | sort | sleep 600", "--mem=200M");
    const pod = await expectFailure("greedy", "OOMKilled", "memory");
    expect(firstContainer(pod)?.state?.terminated).toMatchObject({ reason: "OOMKilled", exitCode: 137 });
  });

  test("at its own deadline, while its job waits", async () => {
    const pod = await node.run("overdue", "true", "--hold", { activeDeadlineSeconds: 5 });
    await expectFailure("overdue", "DeadlineExceeded", "longer than the specified deadline");
    await eventually(() => node.jobsFor(pod)).not.toContainEqual(expect.stringContaining("PENDING"));
  });

  test("and clears its host before Slurm's SIGKILL, although it ignores SIGTERM", async () => {
    const { metadata } = await node.run("deaf", "echo up; exec sleep 600");
    await eventually(() => node.pods.logs("deaf")).toBe("up\n");
    const onHost = () =>
      ["/dev/shm", dirname(node.workDir)]
        .flatMap((dir) => readdirSync(dir))
        .filter((name) => name.includes(metadata.uid));
    expect(onHost()).toHaveLength(2);
    await node.slurm.run("scancel", await node.jobOf("deaf"));
    await expectFailure("deaf", "SlurmJobCancelled", "CANCELLED");
    expect(onHost()).toEqual([]);
  });

  test("when its folder is purged, and can be deleted then, also while it waits", async () => {
    await running("purged");
    const waiting = await node.run("purged-waiting", "true", "--hold");
    const id = await node.jobOf("purged-waiting");
    for (const pod of [(await node.pods.get("purged"))!, waiting]) {
      const folder = join(
        node.workDir,
        node.filesOf(pod).find((path) => path.endsWith(pod.metadata.uid))!,
      );
      rmSync(folder, { recursive: true });
    }
    await node.pods.phase("purged", "Failed");
    await node.pods.kubectl(["delete", "pod", "purged", "purged-waiting"]);
    expect(await node.slurm.stateOf(id)).toBe("CANCELLED");
  });

  test("by its job's true end, although the job was renamed", async () => {
    const id = await running("renamed");
    await node.slurm.run("scontrol", "update", `JobId=${id}`, "JobName=mine");
    await node.slurm.run("scontrol", "suspend", id);
    await node.pods.ready("renamed", "False");
    await node.slurm.run("scancel", id);
    await expectFailure("renamed", "SlurmJobCancelled", "CANCELLED");
  });

  test("with the words of a prologue that fails, or under Always waits with them and tries again", async () => {
    await node.run("unlaunched", "true", "--account=broken");
    const pod = await node.run("relaunched", "sleep 600", "--account=broken", { restartPolicy: "Always" });
    await expectFailure("unlaunched", "SlurmJobFailed", "no such module");
    const waiting = await node.pods.until("relaunched", ({ status }) => status?.reason === "SlurmJobFailed");
    expect(waiting.status).toMatchObject({ phase: "Pending", message: expect.stringContaining("no such module") });
    await node.pods.kubectl(["annotate", "pod", "relaunched", "slurm.hpk.io/flags-"]);
    await node.pods.ready("relaunched");
    expect((await node.jobsFor(pod)).filter((job) => job.endsWith("RUNNING"))).toHaveLength(1);
  });

  test("when its supervisor is killed, and a follower of its log is let go", async () => {
    await running("killed");
    const { metadata } = (await node.pods.get("killed"))!;
    for (const pid of processesNaming(`${node.node}/${metadata.uid}`)) process.kill(pid, "SIGKILL");
    const pod = await expectFailure("killed", "SlurmJobFailed", "FAILED");
    expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(137);
    expect(await node.pods.logs("killed", "--follow")).toBe("up\n");
  });
});

describe("a partition's node", () => {
  test("has its usable hosts' figures, each host once, times the overcommit", async () => {
    const { metadata, status } = (await node.getNode())!;
    expect(status?.capacity).toMatchObject({ cpu: "64", memory: "32000Mi", "nvidia.com/gpu": "4", pods: "220" });
    expect(status?.nodeInfo).toMatchObject({ containerRuntimeVersion: expect.stringMatching(/^slurm:\/\/\d\d\./) });
    expect(status?.nodeInfo?.kernelVersion).toBe(release());
    expect(metadata?.labels).toMatchObject({ "slurm.farlet.io/default-partition": "true" });
    const names = await node.pods.kubectl(["get", "nodes", "-l", "slurm.farlet.io/partition=Big_GPU", "-o", "name"]);
    expect(names).toMatch(new RegExp(`^node/${node.prefix}-big-gpu-\\w{6}$`, "m"));
  });

  test("takes no pod while its hosts drain, but keeps those that it has Ready", async () => {
    const nodeSelector = { "kubernetes.io/hostname": `${node.prefix}-drained` };
    await node.run("draining", polite, undefined, { nodeSelector });
    await node.pods.ready("draining");
    await node.slurm.run("scontrol", "update", "NodeName=drained", "State=DRAIN", "Reason=test");
    await eventually(async () => (await node.getNode("drained"))?.status?.allocatable).toMatchObject({
      cpu: "0",
      pods: "0",
    });
    expect(condition(await node.getNode("drained"), "Ready")?.status).toBe("True");
    await node.pods.kubectl(["delete", "pod", "draining"]);
    await eventually(async () => condition(await node.getNode("drained"), "Ready")?.status).toBe("False");
  });

  test("goes when the configuration leaves its partition out, and a misspelt one stops the start", async () => {
    const config = JSON.parse(readFileSync(node.farlet.file, "utf8"));
    const restartWith = async (partitions?: string[], stateDir = config.stateDir) => {
      // A farlet with another state folder would stand by for one that was killed.
      await node.farlet.kill("SIGTERM");
      const providers = [{ ...config.providers[0], partitions }];
      writeFileSync(node.farlet.file, JSON.stringify({ ...config, stateDir, providers }));
      await node.start();
    };
    await expect(restartWith(["mian"], `${config.stateDir}-new`)).rejects.toThrow(/no partition mian; it has .*main/);
    await restartWith(["main"]);
    await eventually(() => node.getNode("drained")).toBeUndefined();
    await restartWith();
  });

  test("comes and goes with the partition", async () => {
    await node.slurm.run("scontrol", "create", "PartitionName=late", "Nodes=n1");
    await eventually(async () => condition(await node.getNode("late"), "Ready")?.status).toBe("True");
    await node.slurm.run("scontrol", "delete", "PartitionName=late");
    await eventually(() => node.getNode("late")).toBeUndefined();
  });
});
