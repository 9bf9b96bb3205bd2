import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** They need no cluster, but start Apptainer, a registry or the built command, or simulate a whole controller. */
const heavy = [
  "images/{cache,content,layers,private-images,pulls,registries}",
  "cli/command",
  "site/site-process",
  "dev/default-nodes",
  "collaset/model",
].map((name) => `test/unit/${name}.test.ts`);

/** What `npm test` has no time for. It still runs a user's whole job on every provider and controller. */
const long = [
  "admission/dev",
  "containers/{absent-disk,eviction,image-forms,images,newer-fields,runtime,settings,volumes}",
  "dev/*",
  "kube/informer",
  "modules/{liveness,node-base,ownership,replicas,restore}",
  "network/host-{far,processes,slurm}",
  "network/removed-entry",
  "node/{own-cluster,replicas,restore}",
  "operate/*",
  "pod/{crash,requests,streams}",
  "remote/{containers,doctor,peer,sharing}",
  "server/{bootstrap,container-stats}",
  "slurm/{absent-disk,ends,hung-disk,image-forms,jobs,outages,settings,sites,stops,storage,usage}",
  "storage/restart",
  "users/*",
].map((name) => `test/cluster/${name}.test.ts`);

/** Each keeps two cores busy by itself. */
const serial = [
  "test/interop/{kubelet,local-conformance,ordinary-user,ordinary-user-rest,pool-conformance,site-conformance,slurm-conformance,ssh-conformance}.test.ts",
];

const withProperties = readdirSync(new URL("test/unit", import.meta.url), { recursive: true, encoding: "utf8" })
  .map((name) => `test/unit/${name}`)
  .filter((path) => path.endsWith(".test.ts") && readFileSync(new URL(path, import.meta.url)).includes("fast-check"));

// Timeouts only end a test that hangs: tests wait for conditions, never for time.
const inProcess = {
  // Loading the sources anew for each file would take longer than the tests.
  isolate: false,
  setupFiles: ["test/support/seed.ts"],
  testTimeout: 60_000,
};
const globalSetup = ["test/support/shared-cluster.ts"];
// kubectl starts thousands of times, and a third of each start would go to collecting garbage.
const provide = { kubectlEnv: { GOGC: "off", GOMEMLIMIT: "256MiB" } };
const onCluster = {
  globalSetup,
  provide,
  testTimeout: 180_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 60_000, interval: 50 } },
};
const alone = { globalSetup, fileParallelism: false, hookTimeout: 600_000 };

const projects = {
  // npm test
  unit: { ...inProcess, include: ["test/unit/**/*.test.ts"], exclude: heavy },
  heavy: { ...inProcess, include: heavy },
  cluster: { ...onCluster, include: ["test/cluster/**/*.test.ts"], exclude: long },
  // npm run test:release
  properties: { ...inProcess, include: withProperties, globalSetup: ["test/support/fresh-seed.ts"] },
  long: { ...onCluster, include: long },
  interop: {
    globalSetup,
    provide,
    include: ["test/interop/**/*.test.ts"],
    exclude: serial,
    // Each of these files starts many servers, so only two run at once, after the projects above.
    maxWorkers: 2,
    sequence: { groupOrder: 1 },
    testTimeout: 900_000,
    hookTimeout: 600_000,
  },
  serial: { ...alone, provide, sequence: { groupOrder: 2 }, include: serial, testTimeout: 900_000 },
  faults: {
    ...alone,
    sequence: { groupOrder: 3 },
    include: ["test/faults/*.test.ts"],
    disableConsoleIntercept: true,
    testTimeout: 4 * 3_600_000,
  },
  // npm run test:node-conformance
  "node-conformance": {
    include: ["test/node-conformance/*.test.ts"],
    disableConsoleIntercept: true,
    testTimeout: 4 * 3_600_000,
  },
  // npm run bench
  bench: { ...alone, include: ["bench/*.bench.ts"], disableConsoleIntercept: true, testTimeout: 3_600_000 },
};

/** vitest starts with the largest files, but these small ones hold whole suites, and would end long after the rest. */
const slowest = /(collaset|conformance|as-anywhere|ordinary-user|metrics-server|jobset)\.test\.ts$/;

class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const sorted = await super.sort(files);
    const order = [...new Set(sorted.map(({ project }) => project))];
    const rank = ({ project, moduleId }: TestSpecification) =>
      2 * order.indexOf(project) + (slowest.test(moduleId) ? 0 : 1);
    return sorted.toSorted((a, b) => rank(a) - rank(b));
  }
}

// An example that imports "farlet" gets the build, which Node.js loads far sooner than vitest transforms it.
const server = { deps: { external: [/\/dist\/.*\.js$/] } };

export default defineConfig({
  test: {
    // More than the cores of a small machine, because most tests spend their time waiting for a cluster.
    maxWorkers: 4,
    sequence: { sequencer: SlowestFirst },
    projects: Object.entries(projects).map(([name, settings]) => ({ test: { name, server, ...settings } })),
  },
});
