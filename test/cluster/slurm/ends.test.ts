// Jobs that Slurm ends, and the nodes of partitions that change.
import { release } from "node:os";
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
      { name: "scarce", cpus: 1, memoryMiB: 1000 },
      { name: "off", ...small, down: true },
    ],
    partitions: [
      { name: "main", hosts: ["n1", "off"] },
      { name: "Big_GPU", hosts: ["n1", "off"] },
      { name: "frail", hosts: ["frail"] },
      { name: "drained", hosts: ["drained"] },
      { name: "low", hosts: ["scarce"], settings: "PriorityTier=1 PreemptMode=CANCEL" },
      { name: "high", hosts: ["scarce"], settings: "PriorityTier=2" },
    ],
    settings: [
      "PreemptType=preempt/partition_prio",
      "PreemptMode=CANCEL",
      "ReturnToService=0",
      "JobAcctGatherType=jobacct_gather/linux",
      "JobAcctGatherFrequency=task=1",
      "JobAcctGatherParams=OverMemoryKill",
    ],
  },
  provider: { overcommit: 2 },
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
    const pod = await expectFailure("timeout", "DeadlineExceeded", "TIMEOUT");
    expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(0);
  });

  test("when its running job is cancelled, although it exits with 0", async () => {
    await node.slurm.run("scancel", await running("cancelled"));
    const pod = await expectFailure("cancelled", "SlurmJobCancelled", "CANCELLED");
    expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(0);
    expect(await node.pods.logs("cancelled")).toBe("up\n");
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
    await expectFailure("stranded", "SlurmNodeFail", "NODE_FAIL");
    await eventually(async () => condition(await node.getNode("frail"), "Ready")?.reason).toBe("NoUsableHosts");
  });

  test("when it is preempted", async () => {
    await running("preempted", "--partition=low");
    await node.slurm.submit("true", "--partition=high");
    await expectFailure("preempted", "SlurmJobPreempted", "PREEMPTED");
  });

  test("when it outgrows its memory", async () => {
    await node.run("greedy", "head -c 400000000 /dev/zero | tr '\\0' x | sort | sleep 600", "--mem=200M");
    const pod = await expectFailure("greedy", "OOMKilled", "memory");
    expect(firstContainer(pod)?.state?.terminated).toMatchObject({ reason: "OOMKilled", exitCode: 137 });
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

  test("comes and goes with the partition", async () => {
    await node.slurm.run("scontrol", "create", "PartitionName=late", "Nodes=n1");
    await eventually(async () => condition(await node.getNode("late"), "Ready")?.status).toBe("True");
    await node.slurm.run("scontrol", "delete", "PartitionName=late");
    await eventually(() => node.getNode("late")).toBeUndefined();
  });
});
