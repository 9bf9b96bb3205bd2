import { z } from "zod";
import { onAbort } from "../../kube/abort.ts";
import { timestamp } from "../../kube/time.ts";
import { defineProvider, recordedFacts, type Backend, type PodFacts } from "../../provider.ts";
import { resources } from "../../provider/options.ts";
import { AddressPool } from "./addresses.ts";
import { runningContainers, stoppedContainers } from "./facts.ts";

export const simulatedFeatures = "everything";

/** Nodes whose pods start at once and run nothing. A pod's own status is all the state there is. */
export const simulated = defineProvider({
  type: "simulated",
  replicas: "spread",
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
    const pods = new Map<string, PodFacts & { node: string | undefined }>();
    const forget = (uid: string): void => {
      for (const address of pods.get(uid)?.podIPs ?? []) addresses.release(address);
      pods.delete(uid);
    };
    return {
      supports: simulatedFeatures,
      serve(node, signal): void {
        // Another replica may change or end them.
        onAbort(signal, () => context.signal.aborted || pods.forEach((pod, uid) => pod.node === node && forget(uid)));
      },
      ensure(pod): void {
        const { uid } = pod.metadata;

        const before = pods.get(uid) ?? recordedFacts(pod);
        const address = before.podIPs?.[0] ? addresses.keep(before.podIPs[0]) : addresses.take(uid);
        const containers = runningContainers(pod, before.containers, timestamp(Date.now()));
        const facts = { containers, podIPs: address ? [address] : [] };
        pods.set(uid, { ...facts, node: pod.spec.nodeName });
        context.report(uid, facts);
      },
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
