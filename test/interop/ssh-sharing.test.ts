// Gangs and pools at a site that is reached over SSH.

import { describe } from "vitest";
import { missingForFarHost } from "../support/far-host.ts";
import { smallHosts, smallPool, testGangs, testPool } from "../support/sharing.ts";
import { useSshSite } from "../support/ssh-site.ts";

describe.skipIf(missingForFarHost() && !process.env.CI)("over SSH", () => {
  const node = useSshSite(smallPool, { slurm: smallHosts });
  testGangs(node);
  testPool(node);
});
