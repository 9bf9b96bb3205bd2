import { podNetworkFeatures } from "../../dist/pods/client/network/pod-network.js";
import { apptainerFeatures, cgroupFeatures } from "../../dist/pods/client/runtimes/apptainer.js";
import { processFeatures } from "../../dist/pods/client/runtimes/process.js";
import { clusterFeatures } from "../../dist/providers/cluster/provider.js";
import { modulesFeatures } from "../../dist/providers/modules/provider.js";
import { simulatedFeatures } from "../../dist/providers/simulated/provider.js";
import { slurmFeatures } from "../../dist/providers/slurm/provider.js";
import { features, isAmong } from "../../dist/sdk/provider/features.js";
import { notice, table } from "./markdown.js";

const providers = {
  "`local`, `apptainer`": {
    supports: [...apptainerFeatures, ...podNetworkFeatures],
    withCgroups: Object.values(cgroupFeatures),
  },
  "`local`, `process`": { supports: processFeatures },
  "`slurm`": { supports: [...apptainerFeatures, ...podNetworkFeatures, ...slurmFeatures] },
  "`cluster`": { supports: clusterFeatures },
  "`modules`": { supports: modulesFeatures },
  "`simulated`": { supports: simulatedFeatures },
};

function cell({ supports, withCgroups = [] }, name) {
  if (supports === "everything") return "accepted";
  if (isAmong(supports, name)) return "yes";
  if (withCgroups.includes(name)) return "with cgroups";
  return features[name].otherwise === "refuse" ? "refused" : "warned";
}

export function featureTable() {
  const header = ["Feature", "Name", ...Object.keys(providers)];
  const rows = Object.entries(features).map(([name, { summary }]) => [
    summary.replace(/^(?!emptyDir|hostPath)./, (first) => first.toUpperCase()),
    `\`${name}\``,
    ...Object.values(providers).map((provider) => cell(provider, name)),
  ]);
  return `# Pod features by provider

${notice}

- **refused**: the pod does not start, and its status names the field.
- **warned**: the pod runs without it, and gets one \`FieldIgnored\` event that names the field.
- **with cgroups**: yes where [the host allows it](containers.md#limits), and otherwise warned.
- **accepted**: nothing runs, so nothing is refused.

${table([header, ...rows])}

A provider of your own lists these names in [\`supports\`](../guides/writing-a-provider.md).
`;
}
