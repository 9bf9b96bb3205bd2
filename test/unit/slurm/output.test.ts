import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isDnsSubdomain } from "../../../src/kube/api/names.ts";
import { checkDescription } from "../../../src/kubelet/node/description.ts";
import { describePartition, nodeName } from "../../../src/providers/slurm/partition-node.ts";
import { parsePartitions, parseSinfo, parseSystems } from "../../../src/providers/slurm/partitions.ts";
import { jobName, parseSqueue } from "../../../src/providers/slurm/queue.ts";

const settings = { overcommit: 1, capacity: undefined, gpuVendor: undefined };
const host = (state: string, gres = "(null)", name = "n1") => `main*|up|${name}|${name}|${state}|8|1000|${gres}\n`;

describe("sinfo", () => {
  test.for(
    "idle mixed allocated allocated+ completing planned reserved blocked idle~ idle# mixed- idle% idle!".split(" "),
  )("counts a host that is %s", (state) =>
    expect(parseSinfo(host(state)).partitions).toMatchObject([{ name: "main", isDefault: true, cpus: 8 }]),
  );

  test.for(
    "down down* down~ idle* mixed* drained draining fail failing future inval maint idle$ mixed@ reboot^ unknown unknown*".split(
      " ",
    ),
  )("leaves out a host that is %s", (state) =>
    expect(parseSinfo(host(state, "gpu:1")).partitions).toMatchObject([
      { hosts: 1, cpus: 0, mebibytes: 0, gpus: { "": 0 } },
    ]),
  );

  test("counts GPUs in each notation, by vendor, and a host that is listed twice once", () => {
    const lines = [
      host("idle", "gpu:a100:4(S:0,1),gpu:2,mps:400,shard:gpu:8", "a"),
      host("idle", "gpu:a100:4(S:0,1),gpu:2,mps:400,shard:gpu:8", "a"),
      host("idle", "bandwidth:lustre:no_consume:4G,gpu:mi250:8(S:0-3)", "b"),
      host("idle", "gpu", "c"),
    ];
    const [partition] = parseSinfo(`CLUSTER: x\n${lines.join("")}`).partitions;
    const capacity = { cpu: "24", memory: "3000Mi", pods: "110", "nvidia.com/gpu": "7", "amd.com/gpu": "8" };
    expect(describePartition("n", partition, undefined, settings).capacity).toEqual(capacity);
  });

  test("makes a valid node of any line that it takes", () => {
    const field = fc.oneof(
      fc.constantFrom("up", "idle", "8", "8+", "", "N/A", "gpu:__proto__:2", "gpu:x:"),
      fc.string({ maxLength: 8 }),
    );
    const line = fc.array(field, { minLength: 7, maxLength: 9 }).map((fields) => fields.join("|"));
    fc.assert(
      fc.property(fc.array(line), (lines) => {
        for (const partition of parseSinfo(lines.join("\r\n")).partitions) {
          checkDescription(describePartition(nodeName("hpc", partition.name), partition, undefined, settings));
        }
      }),
      { numRuns: 500, examples: [[["*|up|n1|n1|idle|8|1000|"]]] },
    );
  });
});

describe("scontrol show partition", () => {
  test("gives sums, with the GPUs that the site accounts for", () => {
    const line = `PartitionName=gpu Default=YES MaxNodes=9 State=INACTIVE TotalCPUs=64 TotalNodes=2 TRES=cpu=64,mem=1.50T,node=2,gres/gpu=8,gres/gpu:a100=6 TRESBillingWeights=gres/gpu=9`;
    const [partition] = parsePartitions(`${line}\n`);
    expect(partition).toMatchObject({
      name: "gpu",
      isDefault: true,
      availability: "inact",
      hosts: 2,
      cpus: 64,
      mebibytes: 1_572_864,
    });
    expect(partition.gpus).toEqual({ "": 2, a100: 6 });
    expect(parsePartitions(line.replace("1.50T", "2M"))[0].lacksMemory).toBe(true);
  });

  test("makes a valid node of any line that it takes", () => {
    const value = fc.oneof(
      fc.constantFrom("UP", "8", "-1", "9".repeat(30), "mem=1P,gres/gpu:__proto__=2"),
      fc.string(),
    );
    const word = fc
      .tuple(fc.constantFrom("State", "TotalCPUs", "TotalNodes", "TRES"), value)
      .map((pair) => pair.join("="));
    fc.assert(
      fc.property(fc.array(word), (words) => {
        const [partition] = parsePartitions(`PartitionName=p ${words.join(" ")}`);
        checkDescription(describePartition("n", partition, undefined, settings));
      }),
    );
  });
});

test("partitions that differ get valid node names that differ", () => {
  const partitions = fc.uniqueArray(fc.string({ minLength: 1, unit: fc.constantFrom(...Array.from("aA_-.é")) }));
  fc.assert(
    fc.property(partitions, (names) => {
      const nodes = names.map((name) => nodeName("hpc", name));
      expect(new Set(nodes.filter(isDnsSubdomain)).size).toBe(names.length);
    }),
  );
  expect(nodeName("hpc", "gpu-a100")).toBe("hpc-gpu-a100");
});

test("scontrol gives each host's system", () => {
  const output =
    "NodeName=a Arch=aarch64 CPUTot=4 Version=25.05.1 OS=Linux 6.1.0-9 #1 SMP Fri RealMemory=1\nNodeName=b CPUTot=4\n";
  expect(Object.fromEntries(parseSystems(output))).toEqual({
    a: { architecture: "aarch64", kernelVersion: "6.1.0-9", slurmVersion: "25.05.1" },
    b: {},
  });
});

test("squeue gives our jobs and no others, whatever those are called", () => {
  const name = jobName("0a1b2c3d", { namespace: "n", name: "web.x".repeat(50), uid: "1-2" });
  const ours = `7|PENDING||5:00|1800000000|N/A|ReqNodeNotAvail, UnavailableNodes:n[1-3]|/w|${name}\n8|RUNNING|n[1,2]|1-00:00:00|N/A|1800000060|None|/w|renamed\n`;
  fc.assert(
    fc.property(fc.array(fc.string()), (others) => {
      const lines = [...others, name.replace("0a1b", "ffff")].map(
        (other, id) => `${id}_1|RUNNING|n1|5:00|1|2|None|/w|${name}\n${id}|RUNNING|n1|5:00|1|2|None|/home|${other}\n`,
      );
      expect(parseSqueue(lines.join("") + ours, "0a1b2c3d", new Map([["8", { key: "1-2", folder: "/w" }]]))).toEqual([
        {
          id: "7",
          key: "1-2",
          state: "PENDING",
          hosts: "",
          timeLimit: "5:00",
          startTime: 1_800_000_000_000,
          reason: "ReqNodeNotAvail, UnavailableNodes:n[1-3]",
        },
        {
          id: "8",
          key: "1-2",
          state: "RUNNING",
          hosts: "n[1,2]",
          timeLimit: "1-00:00:00",
          endTime: 1_800_000_060_000,
          reason: "",
        },
      ]);
    }),
  );
});

test("the components of a heterogeneous job are one job, which lasts while any does", () => {
  const line = (id: string, state: string, hosts: string) => `${id}|${state}|${hosts}|5:00|N/A|N/A|None|/w|g.0a1b.k\n`;
  expect(parseSqueue(line("7+1", "RUNNING", "b") + line("7+0", "NODE_FAIL", "a"), "0a1b")).toMatchObject([
    { id: "7", key: "k", state: "RUNNING", hosts: "a,b" },
  ]);
});
