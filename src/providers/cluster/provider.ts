import { type Pod, requireKind } from "../../exports/kube.ts";
import { defineProvider, featuresBut, type Backend } from "../../exports/sdk.ts";
import { clusterChecks, probeRemote } from "./checks.ts";
import { runProvisioner } from "./copies/provisioner.ts";
import { originOf } from "./keys.ts";
import { advertisements, tunnelEndpoints } from "./node/kinds.ts";
import { resumedPeering } from "./node/resumed-peering.ts";
import { Offloading } from "./offloading.ts";
import { clusterOptions, premadeNamespaces } from "./options.ts";
import { keepRenewing } from "./peering/credential.ts";
import { peeringHomeRights } from "./peering/rights.ts";
import { keepTunnel } from "./peering/tunnel-keeper.ts";
import { connectRemote } from "./remote/connect.ts";
import { isHome, Remote } from "./remote/remote.ts";
import { homeRights } from "./rights.ts";
import { RemoteStats } from "./stats.ts";
import { relayedStreams } from "./streams.ts";

/** A resource claim is for a device at home. All else is the remote kubelet's to honour. */
export const clusterFeatures = featuresBut("resourceClaims");

const kinds = [advertisements, tunnelEndpoints];

/** Shows another cluster as one node. It needs no program of ours there. */
export const cluster = defineProvider({
  type: "cluster",
  options: clusterOptions,
  outageToleranceMs: Infinity,
  replicas: "standby",
  probe: probeRemote,
  rights: [...homeRights, ...peeringHomeRights],
  checks: clusterChecks,
  crds: kinds.map(({ definition }) => definition),
  async start(context): Promise<Backend> {
    const { options, clusterId, node, log, signal } = context;
    const client = await connectRemote(context, log);
    signal.addEventListener("abort", () => client.close());
    await Promise.all(kinds.map((kind) => requireKind(context.client, kind, signal)));
    const peering = await resumedPeering(context);

    const remote = new Remote({
      client,
      origin: originOf(clusterId, node),
      scope: premadeNamespaces(options),
      id: peering.remoteId,
      unreachableAfterMs: options.unreachableAfter,
      log,
      signal,
    });
    if (options.peered) void keepRenewing(context, client, remote.origin);
    if (options.network === "gateway") void keepTunnel(context, remote);
    const offloading = new Offloading(context, remote, peering);
    runProvisioner(context, remote, offloading.namespaces);
    await offloading.node.start();
    if (remote.id === clusterId) log.warn({}, `the remote ${isHome}`);
    const stats = new RemoteStats(remote, options.nodeStats);
    const paired = (home: Pod): [string, Pod][] =>
      [offloading.remoteOf(home)].flatMap((there) => (there ? [[home.metadata.uid, there]] : []));
    return {
      supports: clusterFeatures,
      ownEvents: true,
      overcommits: true,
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
