import { resolve } from "node:path";
import { KubeClient } from "../../kube/client.ts";
import { loadConnection } from "../../kube/connection.ts";
import { requireKind } from "../../kube/custom-resources.ts";
import { shortHash } from "../../kube/names.ts";
import * as resources from "../../kube/resources.ts";
import type { Pod } from "../../kube/types.ts";
import { defineProvider, featuresBut, type Backend } from "../../provider.ts";
import { runProvisioner } from "./copies/provisioner.ts";
import { recordedPeering } from "./node/describe.ts";
import { advertisements, tunnelEndpoints } from "./node/kinds.ts";
import { Offloading } from "./offloading.ts";
import { clusterOptions } from "./options.ts";
import { Remote } from "./remote/remote.ts";
import { RemoteStats } from "./stats.ts";
import { relayedStreams } from "./streams.ts";

/** A resource claim is for a device at home. All else is the remote kubelet's to honour. */
export const clusterFeatures = featuresBut("resourceClaims");

const kinds = [advertisements, tunnelEndpoints];

/** Shows another cluster as one node. Nothing is installed there. */
export const cluster = defineProvider({
  type: "cluster",
  options: clusterOptions,
  outageToleranceMs: Infinity,
  replicas: "standby",
  crds: kinds.map(({ definition }) => definition),
  async start(context): Promise<Backend> {
    const { options, baseDir, clusterId, node, log, signal } = context;
    const connection = await loadConnection({
      kubeconfig: resolve(baseDir, options.kubeconfig),
      context: options.context,
    });
    await Promise.all(kinds.map((kind) => requireKind(context.client, kind, signal)));
    const peering = recordedPeering(await context.client.find(resources.nodes, { name: node }, { signal }));
    const client = new KubeClient(connection, { log, userAgent: "farlet" });
    signal.addEventListener("abort", () => client.close());
    const remote = new Remote({
      client,
      origin: shortHash(`${clusterId} ${node}`),
      scope: typeof options.remoteNamespaces === "string" ? undefined : Object.values(options.remoteNamespaces),
      id: peering.remoteId,
      unreachableAfterMs: options.unreachableAfter,
      log,
      signal,
    });
    const offloading = new Offloading(context, remote, peering);
    runProvisioner(context, remote, offloading.namespaces);
    await offloading.node.start();
    const stats = new RemoteStats(remote, options.nodeStats);
    const paired = (home: Pod): [string, Pod][] =>
      [offloading.remoteOf(home)].flatMap((there) => (there ? [[home.metadata.uid, there]] : []));
    return {
      supports: clusterFeatures,
      ownEvents: true,
      ensure: (pod, resolvers) => offloading.ensure(pod, resolvers),
      stop: (workload, stopOptions) => offloading.stop(workload, stopOptions),
      remove: (workload, call) => offloading.remove(workload, call),
      list: (_node, call) => offloading.list(call),
      ...relayedStreams(client, (home) => offloading.remoteOf(home)),
      stats: (_node, pods, call) => stats.measure(pods.flatMap(paired), call),
    };
  },
});
