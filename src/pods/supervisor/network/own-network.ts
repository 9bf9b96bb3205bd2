import { join } from "node:path";
import { inSeconds } from "../../../async/changes.ts";
import { dialLoopback } from "../../../host/dial.ts";
import { makeFolder, readVersioned } from "../../../host/files.ts";
import type { SubordinateIds } from "../../../host/subordinate-ids.ts";
import { isNetworkSysctl } from "../../../kube/api/sysctls.ts";
import type { Announcement } from "../../protocol/job.ts";
import type { PodNetworkSpec, TunnelSpec } from "../../protocol/network.ts";
import type { PodState } from "../pod-state.ts";
import { NetworkError, type PodNetwork } from "../runtime.ts";
import { HubLink } from "./hub-link.ts";
import { JobRouter } from "./job-router.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { setUp } from "./netlink.ts";
import { linkSysctls } from "./router.ts";
import { TunnelLink } from "./tunnel-link.ts";

/** How long a start waits before it says so. */
const patienceSeconds = { withCause: 15, without: 120 };
const pingGroups = "net/ipv4/ping_group_range";

function ownRouter(pod: PodState, { privateKey }: TunnelSpec, rootsFolder: string): JobRouter {
  const { network: { address = "" } = {}, job } = pod.spec;
  const folder = join(rootsFolder, ".network");
  makeFolder(rootsFolder, folder, 0o700);
  const hostAddress = readVersioned<Announcement>(job?.announcement ?? "", 1)?.address ?? "";
  return new JobRouter({ folder, address, privateKey, hostAddress, signal: pod.left });
}

/** The network of a pod that has a namespace of its own. `rootsFolder` is a private one of this host. */
export function ownNetwork(
  { pod, rootsFolder, router }: { pod: PodState; rootsFolder: string; router?: JobRouter },
  namespace: NetworkNamespace,
  ids: SubordinateIds | undefined,
): PodNetwork {
  const spec = (): PodNetworkSpec => pod.spec.network as PodNetworkSpec;
  let connecting: Promise<Link> | undefined;

  async function connect(): Promise<Link> {
    // As under containerd, any user may bind any port and send a ping.
    const usual = { "net/ipv4/ip_unprivileged_port_start": 0, [pingGroups]: `0 ${ids?.gids.count ?? 0}` };
    await namespace.setSysctls({ ...linkSysctls, ...usual });
    const own = Object.entries(pod.spec.sysctls ?? {}).filter(([path]) => isNetworkSysctl(path));
    for (const [path, error] of await namespace.setSysctls(Object.fromEntries(own))) {
      // A range may name only groups that the pod has, and all of those are in the usual one.
      if (path !== pingGroups) throw new NetworkError(`the sysctl ${path} cannot be set: ${error.message}`);
    }
    await namespace.configure((links) => links.send(setUp("lo")));
    const { tunnel } = spec();
    if (!tunnel) return new HubLink(namespace, spec);
    return new TunnelLink(namespace, pod, router ?? ownRouter(pod, tunnel, rootsFolder));
  }

  return {
    async ready(): Promise<void> {
      const link = await (connecting ??= connect().catch((error: unknown) => {
        connecting = undefined;
        throw error;
      }));
      const [withCause, without] = [inSeconds(patienceSeconds.withCause), inSeconds(patienceSeconds.without)];
      await link.changes.until(
        () => link.isUp || link.trouble?.isFinal,
        () => (link.trouble ? withCause : without),
        pod.ending,
      );
      if (!link.isUp) throw new NetworkError(link.trouble?.message ?? "the pod's network is not up yet");
    },
    podIP: () => spec().address,
    connect: (to) => namespace.dial(to),
    dial: (port, signal) => dialLoopback((host) => namespace.dial({ host, port, signal })),
    portsInUse: () => [],
  };
}
