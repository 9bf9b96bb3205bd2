import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { timestamp } from "../../exports/kube.ts";
import {
  type Backend,
  defineProvider,
  onAbort,
  type PodFacts,
  recordedFacts,
  resources,
  WaitingError,
} from "../../exports/sdk.ts";
import { AddressPool } from "./addresses.ts";
import { runningContainers, stoppedContainers } from "./facts.ts";

export const simulatedFeatures = "everything";

/** Nodes whose pods start at once and run nothing. A pod's own status is all the state there is. */
export const simulated = defineProvider({
  type: "simulated",
  replicas: "spread",
  rights: [],
  options: z.strictObject({
    count: z
      .int()
      .min(0)
      .max(50_000)
      .optional()
      .describe("Makes the nodes `<node>-0` and up. Default: one node, named `<node>`"),
    capacity: resources.optional().describe("Quantities that replace or add to 32 CPUs, 256Gi and 110 pods"),
    events: z.boolean().default(true).describe("Whether its containers get the events `Started` and `Killing`"),
  }),
  start(context): Backend {
    const { count, capacity, events } = context.options;
    const names =
      count === undefined ? [context.node] : Array.from({ length: count }, (_, i) => `${context.node}-${i}`);
    for (const name of names) context.setNode({ name, capacity: { cpu: "32", memory: "256Gi", ...capacity } });

    const known = new Set(names);
    const adoptions = new Map<string, Promise<void>>();
    const addresses = new AddressPool();
    const pods = new Map<string, PodFacts & { node: string | undefined }>();
    const forget = (uid: string): void => {
      for (const address of pods.get(uid)?.podIPs ?? []) addresses.release(address);
      pods.delete(uid);
    };
    return {
      supports: simulatedFeatures,
      ownEvents: !events,
      serve(node, signal, podsKnown): void {
        adoptions.set(
          node,
          podsKnown.then(() => setImmediate()),
        );
        // Another replica may change or end them.
        onAbort(signal, () => context.signal.aborted || pods.forEach((pod, uid) => pod.node === node && forget(uid)));
      },
      async ensure(pod, { resolvePodCIDRs, signal }): Promise<void> {
        const { uid } = pod.metadata;
        const before = pods.get(uid) ?? recordedFacts(pod);
        // After a restart, the pods that have an address must name it before another is given.
        if (!before.podIPs?.length) await adoptions.get(pod.spec.nodeName ?? "");
        signal.throwIfAborted();
        const podIPs = before.podIPs?.length ? addresses.keep(before.podIPs) : addresses.take(uid, resolvePodCIDRs());
        if (!podIPs) throw new WaitingError("The node has no address left.", "NetworkNotReady");
        const containers = runningContainers(pod, before.containers, timestamp(Date.now()));
        pods.set(uid, { containers, podIPs, node: pod.spec.nodeName });
        context.report(uid, { containers, podIPs });
      },
      instance: (node) => (known.has(node) ? "exists" : "gone"),
      stop({ uid }): void {
        const facts = pods.get(uid);
        if (!facts) return;
        context.report(uid, {
          podIPs: facts.podIPs,
          containers: stoppedContainers(facts.containers, timestamp(Date.now())),
        });
        forget(uid);
      },
    };
  },
});
