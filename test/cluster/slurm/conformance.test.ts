import { testConformance } from "../../support/conformance-test.ts";
import { testStreams } from "../../support/container-streams.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const node = useSlurmNode();

testStreams(node);
testConformance("slurm", node, process.env.CASES ?? "sample");
