import { z } from "zod";
import { timestamp } from "../../kube/time.ts";
import { defineProvider, recordedFacts, type Backend, type PodFacts } from "../../provider.ts";
import { resources } from "../../provider/options.ts";
import { AddressPool } from "./addresses.ts";
import { runningContainers, stoppedContainers } from "./facts.ts";

export const simulatedFeatures = "everything";

/** Nodes whose pods start at once and run nothing. A pod's own status is all the state there is. */
export const simulated = defineProvider({
  type: "simulated",
  options: z.strictObject({
    count: z.int().min(0).max(50_000).optional(),
    capacity: resources.optional(),
  }),
  start(context): Backend {
    const { count, capacity } = context.options;
    const names =
      count === undefined ? [context.node] : Array.from({ length: count }, (_, i) => `${context.node}-${i}`);
    for (const name of names) context.setNode({ name, capacity: { cpu: "32", memory: "256Gi", ...capacity } });

    const addresses = new AddressPool();
    const pods = new Map<string, PodFacts>();
    return {
      supports: simulatedFeatures,
      ensure(pod): void {
        const { uid } = pod.metadata;
        const before = pods.get(uid) ?? recordedFacts(pod);
        const address = before.podIPs?.[0] ? addresses.keep(before.podIPs[0]) : addresses.take(uid);
        const containers = runningContainers(pod, before.containers, timestamp(Date.now()));
        const facts = { containers, podIPs: address ? [address] : [] };
        pods.set(uid, facts);
        context.report(uid, facts);
      },
      stop({ uid }): void {
        const facts = pods.get(uid);
        if (!facts) return;
        context.report(uid, { ...facts, containers: stoppedContainers(facts.containers, timestamp(Date.now())) });
        for (const address of facts.podIPs ?? []) addresses.release(address);
        pods.delete(uid);
      },
    };
  },
});
