import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { shellQuote } from "../../../src/host/shell-quote.ts";
import { podRequest } from "../../../src/kube/api/pod-requests.ts";
import { gpusOf, jobOptions } from "../../../src/providers/slurm/job-request.ts";
import { slurmOptions } from "../../../src/providers/slurm/options.ts";
import { parseFlags, splitWords, toArguments } from "../../../src/providers/slurm/sbatch-options.ts";

const settings = (more = {}) => slurmOptions.parse({ workDir: "w", ...more });
const container = (requests = {}, more = {}) => ({ name: "c", resources: { requests, limits: requests }, ...more });
const podWith = (annotations = {}, spec = {}) => ({
  metadata: { name: "p", namespace: "n", uid: "u", annotations },
  spec: { containers: [container()], ...spec },
});
const argumentsOf = (pod, more = {}) => toArguments(jobOptions(pod, "main", settings(more)));

describe("flags", () => {
  test("split as a shell would, whatever they hold", () => {
    const words = fc.array(fc.string({ unit: fc.constantFrom(...Array.from("a '\"\\$`;é")) }));
    fc.assert(
      fc.property(words, (list) => {
        expect(splitWords(list.map(shellQuote).join(" \t"))).toEqual(list);
      }),
    );
    expect(splitWords(String.raw`a\ b "c \"d\" \e"`)).toEqual(["a b", String.raw`c "d" \e`]);
    expect(() => splitWords("--comment='open")).toThrow("a quote is not closed");
  });

  test("read alike in every spelling", () => {
    for (const text of [
      "--time=5 -A lab --exclusive",
      "--time 5 -Alab --exclusive",
      " -t5\t--account 'lab'  --exclusive\r\n",
    ]) {
      expect([...parseFlags(text)]).toEqual([
        ["time", "5"],
        ["account", "lab"],
        ["exclusive", true],
      ]);
    }
    expect(() => parseFlags("--time --qos=a")).toThrow("--time needs a value");
    expect(() => parseFlags("-t ".repeat(2000))).toThrow("longer than 4096");
  });

  test("are refused, or reach sbatch as allowed options and nothing else", () => {
    const word = fc.constantFrom(
      ..."--time -t 5 = --wrap -J x --exclusive -- - --o --mem=1 -H : /etc/passwd -w ' \n --nice".split(" "),
    );
    const allowed = [...settings().allowedOptions, "parsable"];
    const text = fc.array(fc.tuple(word, fc.constantFrom("", " ", " "))).map((parts) => parts.flat().join(""));
    fc.assert(
      fc.property(text, (flags) => {
        let args: string[];
        try {
          args = argumentsOf(podWith({ "slurm.hpk.io/flags": flags }));
        } catch (error) {
          expect(error).toMatchObject({ name: "PodRefusedError", reason: "InvalidSlurmOption" });
          return;
        }
        for (const argument of args) expect(allowed).toContain(/^--([a-z-]+)(=[^\n/]+)?$/.exec(argument)?.[1]);
      }),
      { numRuns: 2000 },
    );
  });

  test("of the pod override the operator's, within the operator's lists", () => {
    const annotations = {
      "slurm-job.vk.io/flags": "--mem-per-cpu=10 -t 2",
      "slurm.farlet.io/time": "3",
      "slurm.farlet.io/job-id": "7",
    };
    const pod = podWith(annotations, { containers: [container({ memory: "1Gi" })] });
    const flags = ["--time=1", "--mail-type=END"];
    expect(argumentsOf(pod, { flags })).toEqual([
      "--time=3",
      "--mail-type=END",
      "--partition=main",
      "--mem-per-cpu=10",
    ]);
    expect(() => argumentsOf(pod, { allowedOptions: ["--time"] })).toThrow("--mem-per-cpu is not among");
    const elsewhere = podWith({ "slurm.farlet.io/partition": "main,secret" });
    expect(() => argumentsOf(elsewhere, { partitions: ["main"] })).toThrow('"secret" is not among');
    expect(() => argumentsOf(podWith({ "slurm.farlet.io/partition": ",secret" }), { partitions: ["main"] })).toThrow(
      "is not among",
    );
    expect(argumentsOf(podWith({ "slurm.farlet.io/hold": "false" }))).toEqual(["--partition=main"]);
    expect(() => settings({ workDir: "/scratch/$USER" })).toThrow("is not expanded");
    expect(() => settings({ allowedOptions: ["wrap"] })).toThrow("--wrap is set by farlet");
    expect(() => settings({ flags: "-J mine" })).toThrow("--job-name is set by farlet");
  });
});

describe("resources", () => {
  test("are the most that runs at once", () => {
    const milli = fc.nat(5000);
    const init = fc.array(fc.record({ cpu: milli, sidecar: fc.boolean() }), { maxLength: 4 });
    fc.assert(
      fc.property(init, fc.array(milli, { minLength: 1, maxLength: 4 }), (first, regular) => {
        const spec = {
          initContainers: first.map(({ cpu, sidecar }) =>
            container({ cpu: `${cpu}m` }, sidecar && { restartPolicy: "Always" }),
          ),
          containers: regular.map((cpu) => container({ cpu: `${cpu}m` })),
        };
        const sidecarsBefore = (end: number) =>
          first.slice(0, end).reduce((sum, one) => sum + (one.sidecar ? one.cpu : 0), 0);
        const moments = [
          ...first.map(({ cpu }, index) => cpu + sidecarsBefore(index)),
          regular.reduce((a, b) => a + b, sidecarsBefore(9)),
        ];
        expect(podRequest(spec, "cpu")).toBe(BigInt(Math.max(...moments)) * 10n ** 6n);
      }),
    );
  });

  test("round up, and memory is never 0", () => {
    fc.assert(
      fc.property(fc.nat(2 ** 31 - 1), (bytes) => {
        const pod = podWith({}, { containers: [container({ memory: `${bytes}` })] });
        const memory = argumentsOf(pod, { overhead: { memory: 0 } }).filter((word) => word.startsWith("--mem"));
        expect(memory).toEqual(bytes === 0 ? [] : [`--mem=${Math.ceil(bytes / 2 ** 20)}M`]);
      }),
    );
  });

  test("GPUs join other GRES, and give way to an annotation that names their type", () => {
    const spec = { containers: [container({ "nvidia.com/gpu": "2" }), container()] };
    const gres = (value: string) => argumentsOf(podWith({ "slurm.farlet.io/gres": value }, spec)).at(-1);
    expect([gres("nvme:1"), gres("gpu:a100:2")]).toEqual(["--gres=nvme:1,gpu:2", "--gres=gpu:a100:2"]);
    const vendors = (pod) =>
      pod.spec.containers.map((one) => gpusOf(pod, one, jobOptions(pod, "main", settings()), "amd"));
    expect(vendors(podWith({}, spec))).toEqual(["nvidia", undefined]);
    expect(vendors(podWith({ "slurm.hpk.io/flags": "-G 1" }))).toEqual(["amd"]);
  });

  const gpuPod = (annotations = {}) => podWith(annotations, { containers: [container({ "nvidia.com/gpu": "2" })] });
  const asked = (pod, gpus, more = {}) =>
    toArguments(jobOptions(pod, "main", settings(more), [{ name: "main", gpus }])).filter(
      (word) => !word.startsWith("--partition"),
    );

  test.for([
    [{ "": 4 }, "", "gpu:2"],
    [{ a100: 4 }, "", "gpu:a100:2"],
    [{ a100: 4, v100: 8 }, "", "gpu:2"],
    [{ a100: 4, v100: 8, mi250: 0 }, "", "gpu:v100:2"],
    [{ a100: 1, "1g.5gb": 7 }, "", "gpu:a100:2"],
    [{ a100: 4, v100: 8 }, "--gres=gpu:a100:1,nvme:1", "nvme:1,gpu:a100:2"],
    [{ v100: 8 }, "--gres=gpu:a100", "gpu:v100:2"],
    [{}, "--gpus-per-node=a100:1", "gpu:a100:2"],
    [{ "": 4 }, "--gres=shard:1", "gpu:2"],
  ] as const)("of %j, under the flags %j, two NVIDIA GPUs are %s", ([gpus, flags, gres]) => {
    expect(asked(gpuPod(), gpus, { flags })).toEqual([`--gres=${gres}`]);
  });

  test("a request for GPUs never admits another vendor's", () => {
    const gpus = fc.dictionary(fc.constantFrom("a100", "v100", "1g.5gb", "mi250", "mi300"), fc.nat(8));
    fc.assert(
      fc.property(gpus, (types) => {
        fc.pre(Object.keys(types).some((type) => !type.startsWith("mi")));
        const type = /gpu:(.+):2/.exec(asked(gpuPod(), types).join())?.[1];
        for (const possible of type ? [type] : Object.keys(types)) expect(possible).not.toMatch(/^mi/);
      }),
    );
  });

  test.for([
    ["--gpus-per-socket=1", "amd"],
    ["--tres-per-task=cpu=2,gres/gpu=1", "amd"],
    ["--gres=nvme:1,gres/shard:a100:1", "amd"],
    ["--gres=gpumem:1,gpu-direct,gpu_mem:2", undefined],
  ])("with %s a container's GPUs are %s", ([flags, vendor]) => {
    const pod = podWith();
    expect(gpusOf(pod, pod.spec.containers[0], jobOptions(pod, "main", settings({ flags })), "amd")).toBe(vendor);
  });

  test("requestMemory decides over what the hosts state", () => {
    const pod = podWith({}, { containers: [container({ memory: "1Gi" })] });
    const has = (lacksMemory: boolean, requestMemory?: boolean) =>
      jobOptions(pod, "main", settings({ requestMemory }), [{ name: "main", gpus: {}, lacksMemory }]).has("mem");
    expect([has(false), has(true), has(false, false), has(true, true)]).toEqual([true, false, false, true]);
  });
});
