// The whole suite takes too long for `npm test`, which runs a few cases.

import { testConformance } from "../support/conformance-test.ts";
import { useSlurmNode } from "../support/slurm-node.ts";

testConformance("slurm", useSlurmNode({ unwatched: true }), process.env.CASES ?? "all");
