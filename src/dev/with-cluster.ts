import { join } from "node:path";
import { messageOf } from "../data/errors.ts";
import { shellQuote } from "../host/shell-quote.ts";
import { chooseNetwork } from "./choose-network.ts";
import { startControlPlane, type ControlPlane } from "./control-plane/start.ts";
import { defaultProviders, usableDefaults } from "./default-nodes.ts";
import { endPods } from "./end-pods.ts";
import { exampleNamed } from "./example.ts";
import type { Extra, ExtraSetting } from "./extra.ts";
import type { Progress } from "./progress.ts";
import { startNodes, type RunningNodes } from "./running-nodes.ts";
import { waitFor } from "./wait.ts";

const node = "west";
const example = exampleNamed("cluster-hello");

/** A second dev cluster, in a subfolder of the first, where it is one node. */
export const withCluster: Extra = {
  provider: (dir) => ({
    type: "cluster",
    node,
    kubeconfig: join(dir, node, "kubeconfig"),
    // Both clusters have their pods on this host.
    network: "direct",
    // The one node there that needs no image and no network.
    remoteNodeSelector: { "kubernetes.io/hostname": "host" },
    remoteTolerations: [{ key: "virtual-kubelet.io/provider", value: "local" }],
  }),
  clearAway: (dir) => endPods(join(dir, node, "state")),
  async start(setting) {
    const { dir, withExample, search } = setting;
    const onProgress: Progress = (message, kind) =>
      search.onProgress?.(kind === "detail" ? message : `${message} (${node})`, kind);
    const plane = await startControlPlane({ dir: join(dir, node), ...search, onProgress });
    let nodes: RunningNodes | undefined;
    const stop = async (): Promise<void> => {
      try {
        await nodes?.stop();
      } finally {
        await plane.stop();
      }
    };
    try {
      const { failure, judge } = (nodes = await startRemoteNodes(plane, setting));
      const failed = Promise.race([plane.failure, failure]).then(
        (cause) => new Error(`in the cluster ${node}: ${messageOf(cause)}`, { cause }),
      );
      let death: Error | undefined;
      void failed.then((error) => (death = error));
      // The first offer is then already of these nodes.
      await waitFor(60_000, search.signal, async () => (death ? { failed: death.message } : judge(search.signal)));
      const hints = { heading: `And for the second cluster, ${node}:`, lines: clusterLines(plane, withExample) };
      return { example, hints, failure: failed, stop };
    } catch (error) {
      await stop();
      throw error;
    }
  },
};

async function startRemoteNodes(plane: ControlPlane, { search, log, configure }: ExtraSetting): Promise<RunningNodes> {
  const all = await configure({
    stateDir: join(plane.dir, "state"),
    providers: defaultProviders(plane.dir),
    storage: { path: join(plane.dir, "volumes"), default: true },
    // These start first, and must not take the ports that the nodes at home have kept.
    kubelet: { ports: "19250-19349" },
  });
  const { leftOut, ...usable } = await usableDefaults(all, plane.dir, search);
  if (leftOut) search.onProgress?.(`${leftOut} (${node})`, "notice");
  // It is the same choice as at home, which is told there.
  const { config } = await chooseNetwork(usable.config, plane.dir, search);
  return startNodes(plane, config, log.child({ cluster: node }));
}

function clusterLines({ kubeconfig }: ControlPlane, withExample: boolean): string[] {
  const there = `kubectl --kubeconfig ${shellQuote(kubeconfig)} get nodes,pods -A -o wide`;
  if (!withExample) return [there];
  const { name, path } = example;
  return [
    "kubectl get advertisements",
    `kubectl logs ${name}`,
    there,
    `kubectl delete pod ${name}`,
    `kubectl apply -f ${shellQuote(path)}`,
  ];
}
