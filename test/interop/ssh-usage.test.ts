// What pods cost at a site that is reached over SSH.

import { describe } from "vitest";
import { missingForFarHost } from "../support/far-host.ts";
import { freePort } from "../support/ports.ts";
import { smallHosts, smallPool } from "../support/sharing.ts";
import { useSshSite } from "../support/ssh-site.ts";
import { testUsage } from "../support/usage.ts";

const port = await freePort();

describe.skipIf(missingForFarHost() && !process.env.CI)("over SSH", () => {
  testUsage(
    useSshSite(smallPool, { slurm: smallHosts, config: { monitoring: { listen: `127.0.0.1:${port}` } } }),
    port,
  );
});
