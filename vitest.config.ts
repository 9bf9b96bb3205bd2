import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";

/** They need no cluster, but start Apptainer, a registry or the built command, or simulate a whole controller. */
const heavy = ["images/{cache,content,private-images,pulls}", "cli/command", "collaset/model"].map(
  (name) => `test/unit/${name}.test.ts`,
);

/** What `npm test` has no time for. It still runs a user's whole job on every provider and controller. */
const long = [
  "containers/{absent-disk,eviction}",
  "dev/{control-plane,dev-with-slurm,slurm}",
  "modules/{replicas,restore}",
  "node/{replicas,restore}",
  "operate/listeners",
  "remote/{containers,sharing}",
  "slurm/{absent-disk,ends,hung-disk,outages,stops}",
].map((name) => `test/cluster/${name}.test.ts`);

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
  interop: { ...alone, provide, include: ["test/interop/**/*.test.ts"], testTimeout: 900_000 },
  faults: { ...alone, include: ["test/faults/*.test.ts"], disableConsoleIntercept: true, testTimeout: 4 * 3_600_000 },
  // npm run bench
  bench: { ...alone, include: ["bench/*.bench.ts"], disableConsoleIntercept: true, testTimeout: 3_600_000 },
};

export default defineConfig({
  test: {
    // More than the cores of a small machine, because most tests spend their time waiting for a cluster.
    maxWorkers: 4,
    projects: Object.entries(projects).map(([name, settings]) => ({ test: { name, ...settings } })),
  },
});
