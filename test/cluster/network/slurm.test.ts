import { testPodNetwork } from "../../support/pod-network.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const node = useSlurmNode({ unwatched: true });
testPodNetwork(node, () => node.prefix);
