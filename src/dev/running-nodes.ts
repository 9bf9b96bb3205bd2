import { run } from "../app/run.ts";
import type { Config } from "../config/config.ts";
import { KubeClient } from "../kube/client/client.ts";
import { readClusterId } from "../kube/client/cluster-id.ts";
import { loadConnection } from "../kube/client/connection/load.ts";
import { silentLogger, type Logger } from "../telemetry/log.ts";
import type { ControlPlane } from "./control-plane/start.ts";
import { endPods } from "./end-pods.ts";
import { judgeNodes, liveNodes } from "./nodes.ts";
import type { Verdict } from "./wait.ts";

export interface RunningNodes {
  /** An administrator's, until `stop`. */
  client: KubeClient;
  registered: Promise<void>;
  /** Resolves with the reason when they cannot go on. */
  failure: Promise<unknown>;
  /** Whether all are Ready, and `awaited` is among them. */
  judge(this: void, signal: AbortSignal, awaited?: string): Promise<Verdict<string>>;
  /** Stops the nodes, calls `between`, and ends every pod. */
  stop(between?: () => Promise<unknown>): Promise<void>;
}

/** Runs a configuration's providers on a private control plane. */
export async function startNodes(plane: ControlPlane, config: Config, log: Logger): Promise<RunningNodes> {
  const client = new KubeClient(await loadConnection({ kubeconfig: plane.kubeconfig }), { log: silentLogger });
  // Without a signal: even a stop must know whose pods the state folder holds.
  const cluster = { id: await readClusterId(client), server: plane.server };
  const startedAt = Date.now();
  const running = run(onLoopback(config, plane), log);
  let isRegistered = false;
  running.ready.then(
    () => (isRegistered = true),
    () => {},
  );
  return {
    client,
    registered: running.ready,
    failure: new Promise((resolve) => void running.done.catch(resolve)),
    judge: async (signal, awaited) =>
      isRegistered
        ? judgeNodes(await liveNodes(client, startedAt, signal), awaited)
        : { waiting: "the nodes are not registered" },
    async stop(between): Promise<void> {
      client.close();
      await running.stop();
      await between?.();
      await endPods(config.stateDir, cluster);
    },
  };
}

/** The configuration's own cluster and addresses are for `farlet run`. */
function onLoopback(config: Config, { kubeconfig }: ControlPlane): Config {
  const kubelet = {
    ...config.kubelet,
    address: "127.0.0.1",
    listenAddress: undefined,
    relay: undefined,
    clientCAFile: undefined,
  };
  const admission = config.admission && { port: config.admission.port, failurePolicy: config.admission.failurePolicy };
  return { ...config, kubeconfig, context: undefined, kubelet, admission };
}
