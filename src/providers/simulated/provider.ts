import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { type PodSpec, timestamp } from "../../exports/kube.ts";
import { type Backend, defineProvider, onAbort, recordedFacts, resources, WaitingError } from "../../exports/sdk.ts";
import { AddressPool } from "./addresses.ts";
import { type Containers, runningContainers, stoppedContainers } from "./facts.ts";

/** A pod's facts are made again from this when they are needed, which takes a fifth of their memory. */
interface Run {
  spec: PodSpec;
  /** As they were at `since`, if any had started. */
  before: Containers | undefined;
  since: string;
  podIPs: readonly string[];
}

function containersOf(uid: string, { spec, before = {}, since }: Run): Containers {
  return runningContainers(uid, spec, before, since);
}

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
    const pods = new Map<string, Run>();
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
        onAbort(
          signal,
          () => context.signal.aborted || pods.forEach((pod, uid) => pod.spec.nodeName === node && forget(uid)),
        );
      },
      async ensure(pod, { resolvePodCIDRs, signal }): Promise<void> {
        const { uid } = pod.metadata;
        const last = pods.get(uid);
        const before = last ? { podIPs: last.podIPs, containers: containersOf(uid, last) } : recordedFacts(pod);
        // After a restart, the pods that have an address must name it before another is given.
        if (!before.podIPs?.length) await adoptions.get(pod.spec.nodeName ?? "");
        signal.throwIfAborted();
        const podIPs = before.podIPs?.length ? addresses.keep(before.podIPs) : addresses.take(uid, resolvePodCIDRs());
        if (!podIPs) throw new WaitingError("The node has no address left.", "NetworkNotReady");
        const hasRun = Object.keys(before.containers).length > 0;
        const run = {
          spec: pod.spec,
          before: hasRun ? before.containers : undefined,
          since: timestamp(Date.now()),
          podIPs,
        };
        pods.set(uid, run);
        context.report(uid, { containers: containersOf(uid, run), podIPs });
      },
      instance: (node) => (known.has(node) ? "exists" : "gone"),
      stop({ uid }): void {
        const run = pods.get(uid);
        if (!run) return;
        context.report(uid, {
          podIPs: run.podIPs,
          containers: stoppedContainers(containersOf(uid, run), timestamp(Date.now())),
        });
        forget(uid);
      },
    };
  },
});
