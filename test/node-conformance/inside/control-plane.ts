// The global setup: the usual shared cluster, whose API server has a way to pods.

import type { TestProject } from "vitest/node";
import shareCluster from "../../support/shared-cluster.ts";
import { egressFlag } from "./egress.ts";

export default (project: TestProject) => shareCluster(project, { apiServer: [egressFlag()] });
