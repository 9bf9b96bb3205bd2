// The network's cases for an ordinary user, on `local` and at a site with two compute hosts.

import { describe } from "vitest";
import { testConformance } from "../support/conformance-test.ts";
import { useContainerNode } from "../support/container-fixture.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { useSite } from "../support/slurm-node.ts";

describe.skipIf(missingForFarHost() && !process.env.CI).each(["local", "slurm"])("as nobody", (provider) => {
  const node = provider === "slurm" ? useSite() : useContainerNode({}, {}, { asNobody: true });
  testConformance(provider, node, process.env.CASES ?? "network");
});
