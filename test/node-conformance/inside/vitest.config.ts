// Apart from the project's configuration, because these tests may run only where ../enter.test.ts puts them.

import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/node-conformance/inside/*.test.ts"],
    globalSetup: ["test/node-conformance/inside/control-plane.ts"],
    disableConsoleIntercept: true,
    // Each of Kubernetes's tests has a limit of its own.
    testTimeout: 0,
    hookTimeout: 180_000,
  },
});
