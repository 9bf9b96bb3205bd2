import { defineConfig } from "vitest/config";

// Timeouts only end a test that hangs: tests wait for conditions, never for time.
export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/unit/**/*.test.ts"],
          setupFiles: ["test/support/seed.ts"],
          testTimeout: 60_000,
        },
      },
      {
        test: {
          name: "cluster",
          include: ["test/cluster/**/*.test.ts"],
          globalSetup: ["test/support/shared-cluster.ts"],
          testTimeout: 180_000,
          hookTimeout: 180_000,
          expect: { poll: { timeout: 60_000, interval: 50 } },
        },
      },
      {
        test: {
          name: "bench",
          include: ["bench/*.bench.ts"],
          globalSetup: ["test/support/shared-cluster.ts"],
          fileParallelism: false,
          disableConsoleIntercept: true,
          testTimeout: 3_600_000,
          hookTimeout: 600_000,
        },
      },
      {
        test: {
          name: "faults",
          include: ["test/faults/*.test.ts"],
          globalSetup: ["test/support/shared-cluster.ts"],
          disableConsoleIntercept: true,
          testTimeout: 4 * 3_600_000,
          hookTimeout: 600_000,
        },
      },
      {
        test: {
          name: "interop",
          include: ["test/interop/**/*.test.ts"],
          fileParallelism: false,
          globalSetup: ["test/support/shared-cluster.ts"],
          testTimeout: 900_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
});
