import { logRetry, resources, right, WorkQueue } from "../../exports/kube.ts";
import { type Controller, type ControllerContext, sleep } from "../../exports/sdk.ts";
import { Actions } from "./actions.ts";
import { ClusterState } from "./cluster-state.ts";
import { Evictor } from "./evictor.ts";
import { Instances } from "./instances.ts";
import { Monitor } from "./monitor.ts";
import { NodeKeeper } from "./node-keeper.ts";
import { lifecycleOptions, type LifecycleOptions } from "./options.ts";
import type { Parts } from "./parts.ts";

const tickMs = 100;
const acting = { unless: { dryRun: true } };

async function run(context: ControllerContext<LifecycleOptions>): Promise<void> {
  const { client, log, options, signal } = context;
  const monitor = new Monitor(options, () => performance.now());
  const queue = new WorkQueue<string>({
    name: "node_lifecycle",
    concurrency: 16,
    backoff: { initialMs: 250, maxMs: 10_000 },
    work: (name) => keeper.keep(name),
    onError: (node, error, failures) => logRetry(log, { node }, "cannot update node", error, failures),
  });
  const changed = (name: string): void => {
    queue.add(name);
    evictor.changed(name);
  };
  const state = new ClusterState(context, monitor, {
    nodeChanged: changed,
    nodeDeleted(node): void {
      changed(node.metadata?.name ?? "");
      instances.nodeDeleted(node);
    },
    podsChanged(name): void {
      const { ready = "True", node } = monitor.nodes.get(name) ?? {};
      if (ready !== "True" || node?.spec?.taints?.some(({ effect }) => effect === "NoExecute")) changed(name);
    },
  });
  const parts: Parts = { context, monitor, state, actions: new Actions(context), shutDown: new Set(), changed };
  const [keeper, evictor, instances] = [new NodeKeeper(parts), new Evictor(parts), new Instances(parts)];

  const running: Promise<unknown>[] = [state.run(signal), parts.actions.events.run(signal)];
  await Promise.race([state.synced, ...running]);
  if (context.isAfterOutage) monitor.doubt();
  running.push(queue.run(signal), instances.queue.run(signal));
  context.begun();
  // A pause of our own is as much a gap in what we have heard as an outage.
  const pauseMs = Math.max(
    options.monitorPeriod,
    Math.min(options.gracePeriod, ...options.timers.map((one) => one.gracePeriod ?? Infinity)) / 2,
  );
  for (let passedAt = -Infinity, tickedAt = performance.now(); !signal.aborted; await sleep(tickMs, signal)) {
    const now = performance.now();
    if (!client.reachable || now - tickedAt > pauseMs) monitor.doubt();
    tickedAt = now;
    if (now - passedAt >= options.monitorPeriod) {
      passedAt = now;
      monitor.pass().forEach(changed);
      instances.pass();
      log.debug({ nodes: monitor.nodes.size, ms: performance.now() - now }, "monitor pass");
    } else monitor.admit().forEach(changed);
    evictor.tick();
  }
  await Promise.all(running);
}

/** Judges nodes by their heartbeats, taints them, and takes the pods off those that have failed. */
export const nodeLifecycle: Controller<LifecycleOptions> = {
  name: "nodeLifecycle",
  options: lifecycleOptions,
  rights: [
    right(resources.nodes, "get"),
    right(resources.pods, "list watch"),
    right(resources.nodes, "patch delete", acting),
    right(resources.nodes, "patch", { subresource: "status", ...acting }),
    right(resources.pods, "delete", acting),
    right(resources.pods, "patch", { subresource: "status", ...acting }),
  ],
  replaces: ({ mode, dryRun }) =>
    mode === "replace" && !dryRun ? ["node-lifecycle-controller", "taint-eviction-controller"] : [],
  warning: ({ gracePeriod }, heartbeatMs) =>
    gracePeriod < 2 * heartbeatMs
      ? "gracePeriod is too short for farlet's own nodes: make it at least half of kubelet.nodeLeaseDuration"
      : undefined,
  run,
};
