import { useContainerNode } from "../../support/container-fixture.ts";
import { testPodNetwork } from "../../support/pod-network.ts";

const node = useContainerNode();
testPodNetwork(node, () => node.node);
