import { newStorage, testClaims } from "../../support/claims.ts";
import { testConformance } from "../../support/conformance-test.ts";
import { testStreams } from "../../support/container-streams.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const storage = newStorage();
const node = useSlurmNode({ config: { storage } });

testStreams(node);
testClaims(node, storage);
testConformance("slurm", node, process.env.CASES ?? "few");
