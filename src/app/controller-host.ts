import type { Config, ControllerConfig } from "../config/config.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { Replica } from "../kubelet/replicas/replica.ts";
import type { Controller, InstanceLookup } from "../sdk/controller.ts";
import type { Logger } from "../telemetry/log.ts";

export interface ControllerServices {
  replica: Replica;
  client: KubeClient;
  log: Logger;
  heartbeatMs: number;
  /** The first that knows a node decides. */
  lookups: readonly InstanceLookup[];
}

/** A standby may take this long to be elected once the API server is back. */
const recentMs = 120_000;

export function controllerJob({ name }: Controller): string {
  return `controller-${name.toLowerCase()}`;
}

/** Between two heartbeats of this farlet's own nodes, or 0 if it has none. */
export function heartbeatMsOf({ providers, kubelet }: Config): number {
  return providers.length > 0 ? kubelet.nodeLeaseDurationMs / 4 : 0;
}

/** The flag that turns off the parts of kube-controller-manager whose job the configuration gives to farlet, if any. */
export function flagForReplaced({ controllers }: Config): string | undefined {
  const names = controllers.flatMap(({ controller, options }) => controller.replaces?.(options) ?? []);
  return names.length > 0 ? `--controllers=*,${names.map((name) => `-${name}`).join(",")}` : undefined;
}

/** Runs a controller whenever this replica is elected. Resolves once it has begun, or another replica has it. */
export function hostController({ controller, options }: ControllerConfig, services: ControllerServices): Promise<void> {
  const { replica, client, heartbeatMs, lookups } = services;
  const log = services.log.child({ controller: controller.name });
  const instanceOf: InstanceLookup = async (node, signal) => {
    for (const lookup of lookups) {
      const state = await lookup(node, signal);
      if (state !== "unknown") return state;
    }
    return "unknown";
  };
  const warning = controller.warning?.(options, heartbeatMs);
  if (warning) log.warn({}, warning);
  let terms = 0;
  return replica.takeTurns(controllerJob(controller), (term, begun) =>
    controller.run({
      ...term,
      options,
      client,
      log,
      isAfterOutage: terms++ > 0 || performance.now() - client.recoveredAt < recentMs,
      instanceOf,
      begun,
    }),
  );
}
