import { freePort } from "../../support/ports.ts";
import { smallHosts, smallPool } from "../../support/sharing.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";
import { testUsage } from "../../support/usage.ts";

const port = await freePort();
const hosts = ["a", "b"].map((name) => ({ ...smallHosts.hosts[0], name }));
const config = { monitoring: { listen: `127.0.0.1:${port}` } };
testUsage(useSlurmNode({ slurm: { hosts }, provider: smallPool, config, unwatched: true }), port);
