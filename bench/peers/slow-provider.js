// `simulated` nodes on which a pod takes as many seconds to start as its label `seconds` says.

import { setTimeout } from "node:timers/promises";
import { simulated } from "../../dist/providers/simulated/provider.js";

export default {
  ...simulated,
  type: "slow",
  async start(context) {
    const backend = await simulated.start(context);
    async function ensure(pod, resolvers) {
      const { seconds } = pod.metadata.labels ?? {};
      if (seconds && pod.status.phase === "Pending") await setTimeout(1000 * seconds, undefined, resolvers);
      await backend.ensure(pod, resolvers);
    }
    return { ...backend, ensure };
  },
};
