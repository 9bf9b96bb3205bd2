// The whole suite at sites that offer only SSH.

import { describe } from "vitest";
import { testConformance } from "../support/conformance-test.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { useSshHost, useSshSite } from "../support/ssh-site.ts";

describe.skipIf(missingForFarHost() && !process.env.CI).each(["slurm", "local"])("%s over SSH", (provider) => {
  testConformance(provider, provider === "slurm" ? useSshSite() : useSshHost(), process.env.CASES ?? "all");
});
