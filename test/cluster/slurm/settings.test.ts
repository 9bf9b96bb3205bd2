import { settingsOptions, testSettings } from "../../support/container-settings.ts";
import { testOneIdentity } from "../../support/one-identity.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const options = settingsOptions();
const node = useSlurmNode({ provider: options });

testSettings(node, options);
testOneIdentity(node);
