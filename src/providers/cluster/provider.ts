import { requireKind } from "../../kube/custom-resources.ts";
import { sameJson } from "../../kube/equality.ts";
import { shortHash } from "../../kube/names.ts";
import { isDaemonSetPod } from "../../kube/pods.ts";
import * as resources from "../../kube/resources.ts";
import type { Pod } from "../../kube/types.ts";
import { defineProvider, featuresBut, type Backend, type ProviderContext } from "../../provider.ts";
import { clusterChecks } from "./checks.ts";
import { runProvisioner } from "./copies/provisioner.ts";
import { recordedPeering, type Peering } from "./node/describe.ts";
import { advertisements, tunnelEndpoints } from "./node/kinds.ts";
import { Offloading } from "./offloading.ts";
import { clusterOptions, premadeNamespaces, type ClusterOptions } from "./options.ts";
import { connectRemote } from "./remote/connect.ts";
import { remoteNamespaceOf } from "./remote/namespace-names.ts";
import { Remote } from "./remote/remote.ts";
import { homeRights } from "./rights.ts";
import { RemoteStats } from "./stats.ts";
import { relayedStreams } from "./streams.ts";

/** A resource claim is for a device at home. All else is the remote kubelet's to honour. */
export const clusterFeatures = featuresBut("resourceClaims");

const kinds = [advertisements, tunnelEndpoints];

/** Under another rule a pod that runs would look lost, and be sent a second time. */
async function requireSameNamespaces(
  context: ProviderContext<ClusterOptions>,
  { remoteNamespaces: before }: Peering,
): Promise<void> {
  const { client, clusterId, node, options, signal } = context;
  if (before === undefined || sameJson(before, options.remoteNamespaces)) return;
  const { items } = await client.list(resources.pods, { fieldSelector: `spec.nodeName=${node}`, signal });
  const [was, is] = [before, options.remoteNamespaces].map(
    (rule) => (pod: Pod) => remoteNamespaceOf(pod.metadata.namespace, rule, originOf(clusterId, node)),
  );
  const moved = items.find((pod) => was?.(pod) !== undefined && was(pod) !== is?.(pod) && !isDaemonSetPod(pod));
  if (!moved) return;
  throw new Error(
    `remoteNamespaces has changed for ${moved.metadata.namespace}, which has pods on this node: put ${JSON.stringify(before)} back, and delete them first`,
  );
}

function originOf(clusterId: string, node: string): string {
  return shortHash(`${clusterId} ${node}`);
}

/** Shows another cluster as one node. Nothing is installed there. */
export const cluster = defineProvider({
  type: "cluster",
  options: clusterOptions,
  outageToleranceMs: Infinity,
  replicas: "standby",
  rights: homeRights,
  checks: clusterChecks,
  crds: kinds.map(({ definition }) => definition),
  async start(context): Promise<Backend> {
    const { options, baseDir, clusterId, node, log, signal } = context;
    const client = await connectRemote(options, baseDir, log);
    signal.addEventListener("abort", () => client.close());
    await Promise.all(kinds.map((kind) => requireKind(context.client, kind, signal)));
    const peering = recordedPeering(await context.client.find(resources.nodes, { name: node }, { signal }));
    await requireSameNamespaces(context, peering);

    const remote = new Remote({
      client,
      origin: originOf(clusterId, node),
      scope: premadeNamespaces(options),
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
      instance: () => offloading.node.instance,
      list: (_node, call) => offloading.list(call),
      ...relayedStreams(client, (home) => offloading.remoteOf(home)),
      stats: (_node, pods, call) => stats.measure(pods.flatMap(paired), call),
    };
  },
});
