// Sites that are set up otherwise than the private Slurm is by default.

import { appendFileSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { condition } from "../../support/pods.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";
import { ownSlurm } from "../../support/slurm.ts";

type Node = ReturnType<typeof useSlurmNode>;
const jobOf = async (node: Node, name: string) => node.slurm.run("scontrol", "show", "job", await node.jobOf(name));

describe("a site that does not schedule memory", () => {
  const node = useSlurmNode({
    slurm: {
      hosts: [{ name: "n1", memoryMiB: 1 }, { name: "n2" }],
      partitions: [
        { name: "main", hosts: ["n1"] },
        { name: "stated", hosts: ["n2"] },
      ],
      settings: ["SelectTypeParameters=CR_CPU", "DefMemPerCPU=0"],
    },
    provider: { pollInterval: "100ms" },
  });
  const containers = () => [node.shell("true", { resources: { requests: { memory: "2Gi" } } })];

  test("runs a pod that asks for some, and asks Slurm for it only where hosts state theirs", async () => {
    await expect(node.slurm.submit("true", "--mem=2G")).rejects.toThrow("Memory specification");
    await node.run("unstated", "", undefined, { containers: containers() });
    await node.run("stated", "", "--partition=stated", { containers: containers() });
    for (const name of ["unstated", "stated"]) await node.pods.phase(name, "Succeeded");
    expect(await jobOf(node, "stated")).toContain("MinMemoryNode=2176M");
  });

  test("is asked rarely while no pod runs, and at the usual pace again for the next", async () => {
    const looks = () => node.calls("sinfo").length;
    async function nextLook() {
      const before = looks();
      await eventually(looks).toBeGreaterThan(before);
      return performance.now();
    }
    await nextLook();
    const [began, polls] = [await nextLook(), node.calls("squeue").length];
    // 60 polls, of which a busy farlet looks at every third.
    expect((await nextLook()) - began).toBeGreaterThan(3000);
    expect(node.calls("squeue").length - polls).toBeLessThanOrEqual(1);

    await node.run("awake", "sleep 600");
    await node.pods.ready("awake");
    const [looksBefore, pollsBefore] = [looks(), node.calls("squeue").length];
    await eventually(() => node.calls("squeue").length).toBeGreaterThan(pollsBefore + 30);
    expect(looks() - looksBefore).toBeGreaterThan(2);
  });

  test("keeps a pod waiting while Slurm cannot write to its own disk", async () => {
    const state = join(node.slurm.dir, "state");
    const folders = Array.from({ length: 10 }, (_, index) => join(state, `hash.${index}`));
    const existing = folders.filter((path) => readdirSync(state).some((name) => path === join(state, name)));
    for (const path of existing) renameSync(path, `${path}.away`);
    for (const path of folders) writeFileSync(path, "");
    await node.run("patient", "true");
    const { status } = await node.pods.until("patient", (pod) => pod.status?.reason?.startsWith("Slurm"));
    expect(status).toMatchObject({
      phase: "Pending",
      reason: "SlurmBusy",
      message: expect.stringContaining("I/O error"),
    });
    for (const path of folders) rmSync(path);
    for (const path of existing) renameSync(`${path}.away`, path);
    await node.pods.phase("patient", "Succeeded");
  });
});

/** The host `shared` divides its GPU into 100 parts of this kind. With both kinds, Slurm's plugins undo each other's variables. */
function testGpus(
  part: string,
  cases: [name: string, limits: Record<string, string>, flags: string | undefined, host: string, shown: RegExp][],
) {
  const node = useSlurmNode({
    slurm: {
      hosts: [
        { name: "amd", gpus: 2, gpuType: "mi250" },
        { name: "slices", gpus: 7, gpuType: "1g.10gb" },
        { name: "whole", gpus: 4, gpuType: "a100" },
        { name: "shared", gpus: 1, gpuType: "a100", settings: `Gres=gpu:a100:1,${part}:100`, down: true },
      ],
      settings: [`GresTypes=gpu,${part}`],
    },
    async startSlurm(options) {
      const slurm = await ownSlurm(options);
      appendFileSync(join(slurm.dir, "gres.conf"), `NodeName=shared Name=${part} Count=100\n`);
      await slurm.startHost("shared");
      return slurm;
    },
  });

  test.for(cases)("gives the pod %s its own", async ([name, limits, flags, host, shown]) => {
    await node.run(name, "", flags, { containers: [node.shell("env | sort", { resources: { limits } })] });
    const pod = await node.pods.until(name, ({ status }) => /Succeeded|Failed/.test(status?.phase ?? ""));
    expect(pod.status?.phase, pod.status?.message).toBe("Succeeded");
    expect(pod.metadata.annotations).toMatchObject({ "slurm.farlet.io/host": host });
    const variables = (await node.pods.logs(name)).split("\n");
    expect(variables.filter((line) => /^(CUDA|ROCR)_/.test(line)).join(" ")).toMatch(shown);
    expect(variables).toContain("LD_LIBRARY_PATH=/.singularity.d/libs");
  });
}

describe("a site with several kinds of GPU", () => {
  testGpus("shard", [
    ["nvidia", { "nvidia.com/gpu": "2" }, undefined, "whole", /^CUDA_VISIBLE_DEVICES=\d,\d$/],
    ["amd", { "amd.com/gpu": "2" }, undefined, "amd", /^ROCR_VISIBLE_DEVICES=\d,\d$/],
    ["typed", { "nvidia.com/gpu": "2" }, "--gres=gpu:1g.10gb", "slices", /^CUDA_VISIBLE_DEVICES=\d,\d$/],
    ["annotated", {}, "--gpus=mi250:1", "amd", /^ROCR_VISIBLE_DEVICES=\d$/],
    ["per-task", {}, "--gpus-per-task=a100:2", "whole", /^CUDA_VISIBLE_DEVICES=\d,\d$/],
    ["shard", {}, "--gres=shard:2", "shared", /^CUDA_VISIBLE_DEVICES=\d$/],
  ]);
});

describe("a site with MPS", () => {
  testGpus("mps", [
    ["mps", {}, "--gres=mps:25", "shared", /^CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=\d+ CUDA_VISIBLE_DEVICES=\d$/],
  ]);
});

describe("a farlet whose SLURM_CLUSTERS names several", () => {
  const node = useSlurmNode();

  test("says so on its nodes", async () => {
    await node.farlet.kill();
    await node.farlet.start({ SLURM_CLUSTERS: "a,b" });
    await eventually(async () => condition(await node.getNode(), "Ready")?.message).toContain("set it to one cluster");
  });
});
