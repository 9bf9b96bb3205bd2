// Gangs and pools of an ordinary user, at a site with two compute hosts.

import { describe } from "vitest";
import { missingForFarHost } from "../support/far-host.ts";
import { smallHosts, smallPool, testGangs, testPool } from "../support/sharing.ts";
import { useSite } from "../support/slurm-node.ts";

describe.skipIf(missingForFarHost() && !process.env.CI)("on the login node", () => {
  const node = useSite(smallPool, { slurm: smallHosts });
  testGangs(node);
  testPool(node);
});
