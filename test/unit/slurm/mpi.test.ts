import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { SupervisorSpec } from "../../../src/pods/protocol/pod-folder.ts";
import { exitCodeOf } from "../../../src/pods/supervisor/mpi/outcome.ts";
import { rankVariables } from "../../../src/pods/supervisor/mpi/rank-spec.ts";
import { wholeLinesTo } from "../../../src/pods/supervisor/mpi/whole-lines.ts";
import { jobOptions } from "../../../src/providers/slurm/job-request.ts";
import { mpiFor } from "../../../src/providers/slurm/mpi.ts";
import { slurmOptions } from "../../../src/providers/slurm/options.ts";

const settings = slurmOptions.parse({ workDir: "w" });
const podWith = (options: Record<string, string>, container = {}, { labels = {}, spec = {} } = {}) => ({
  metadata: {
    name: "p",
    namespace: "n",
    uid: "u",
    labels,
    annotations: Object.fromEntries(Object.entries(options).map(([name, value]) => [`slurm.farlet.io/${name}`, value])),
  },
  spec: { containers: [{ name: "c", ...container }], ...spec },
});
const asked = (...args: Parameters<typeof podWith>) =>
  Object.fromEntries(jobOptions(podWith(...args), "main", settings));
const inGang = { labels: { "scheduling.x-k8s.io/pod-group": "g" } };

describe("a pod without ranks", () => {
  test.for(["-N2", "-N 1-2", "-N 1k", "-N 1,4", "-n4 --ntasks-per-node=2", "-w a,b", "-w n[1-2]"])(
    "is refused the hosts of %s",
    (flags) => expect(() => asked({ flags })).toThrow(/several hosts.*\/mpi .*\/gang:/),
  );

  test.for(["-N1", "-N1 -n4", "-n4", "-G 8", "-n2 --ntasks-per-node=2", "-N1 -w a,b"])(
    "has one host with %s",
    (flags) => expect(asked({ flags }).nodes).toBe("1"),
  );

  test("may name its gang's hosts", () => {
    expect(asked({ nodelist: "a,b" }, {}, inGang).nodelist).toBe("a,b");
  });
});

describe("an MPI pod", () => {
  test("asks for its requests once for each rank", () => {
    const cpusAnnotated = fc.option(fc.integer({ min: 1, max: 64 }));
    fc.assert(
      fc.property(fc.nat(64_000), fc.integer({ min: 1, max: 1e6 }), cpusAnnotated, (milli, mebibytes, annotated) => {
        const requests = { cpu: `${milli}m`, memory: `${mebibytes}Mi`, "nvidia.com/gpu": "2" };
        const more = annotated === null ? {} : { "cpus-per-task": `${annotated}` };
        const options = asked({ mpi: "pmix", nodes: "2", ntasks: "4", ...more }, { resources: { requests } });
        const cpus = Number(options["cpus-per-task"] ?? 1);
        const spare = Number.parseInt(`${options["mem-per-cpu"]}`) * cpus - (mebibytes + 128);
        expect(spare >= 0 && spare < cpus).toBe(true);
        expect([options.mem, options.gres, options["gpus-per-task"]]).toEqual([undefined, undefined, "2"]);
      }),
    );
  });

  const fresh = { previous: undefined, hasJob: false };
  const mpi = { mpi: "pmix" };
  const two = { containers: [{ name: "a" }, { name: "b" }], shareProcessNamespace: true };

  test.for([
    ["pmix or pmi2", podWith({ mpi: "true" })],
    ["out of its gang", podWith(mpi, {}, inGang)],
    ["without mpirun", podWith(mpi, { command: ["/usr/bin/mpirun.openmpi", "solver"] })],
    ["no stdin", podWith(mpi, { stdin: true })],
    ["shareProcessNamespace", podWith(mpi, {}, { spec: two })],
    ["hostPort 80", podWith(mpi, { ports: [{ containerPort: 8080, hostPort: 80 }] })],
  ] as const)("is refused with the words %s", ([words, pod]) => {
    expect(() => mpiFor(pod, fresh, ["hostNetwork"])).toThrow(words);
  });

  test("is refused where pods may not have their host's network", () => {
    expect(() => mpiFor(podWith(mpi), fresh, [])).toThrow("hostNetwork: false");
  });

  test("stays one, whatever becomes of its annotation", () => {
    const previous = mpi as SupervisorSpec;
    expect(mpiFor(podWith({ mpi: "spoilt" }), { previous, hasJob: true }, [])).toBe("pmix");
    expect(() => mpiFor(podWith({}), { previous, hasJob: false }, ["hostNetwork"])).toThrow("added or removed");
  });
});

describe("ranks", () => {
  test("succeed only together, and else have the code of the first that failed by itself", () => {
    const end = fc.record({ code: fc.constantFrom(0, 0, 0, 7, 143), wasForced: fc.boolean() });
    fc.assert(
      fc.property(fc.array(end), fc.nat(1), fc.constantFrom(0, 42), (ends, lost, ofSrun) => {
        const code = exitCodeOf(ends, ends.length + lost, ofSrun);
        expect(code === 0).toBe(lost + ofSrun + ends.reduce((sum, one) => sum + one.code, 0) === 0);
        const own = ends.filter((one) => one.code > 0 && !one.wasForced);
        if (own.length > 0 || ofSrun > 0) expect(code).toBe(own[0]?.code ?? ofSrun);
      }),
    );
  });

  test("never mix their lines, however these are cut", async () => {
    const writes = fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), fc.array(fc.boolean(), { minLength: 1 })));
    await fc.assert(
      fc.asyncProperty(writes, async (chunks) => {
        const log = new PassThrough({ highWaterMark: 4 });
        const read = text(log);
        const ranks = Object.fromEntries(["a", "b", "c"].map((name) => [name, { to: wholeLinesTo(log), wrote: "" }]));
        for (const [name, ends] of chunks) {
          const chunk = ends.map((isEnd) => (isEnd ? `${name}\n` : name)).join("");
          ranks[name].to.write(chunk);
          ranks[name].wrote += chunk;
        }
        await Promise.all(Object.values(ranks).map(({ to }) => finished(to.end())));
        log.end();
        const lines = (await read).split("\n");
        for (const [name, { wrote }] of Object.entries(ranks))
          expect(lines.filter((line) => line.includes(name))).toEqual(wrote.split("\n").filter(Boolean));
      }),
    );
  });

  test("get who they are from Slurm, and none of its credentials", () => {
    const own = Object.entries({ PMIX_RANK: "9", PMIX_MCA_gds: "hash" }).map(([name, value]) => ({ name, value }));
    const secret = { SLURM_JWT: "t", SLURM_CONF: "c", FARLET_RANK_LINK: "k", HOME: "h" };
    const task = { ...secret, PMIX_RANK: "1", PMIX_MCA_gds: "ds21", PMI_FD: "17", SLURM_STEP_ID: "0" };
    expect(rankVariables(own, task).map(({ name, value }) => `${name}=${value}`)).toEqual([
      "PMIX_RANK=1",
      "PMIX_MCA_gds=hash",
      "PMI_FD=5",
      "SLURM_STEP_ID=0",
    ]);
  });
});
