import { join } from "node:path";
import { inSeconds } from "../../../async/changes.ts";
import { dialLoopback } from "../../../host/dial.ts";
import { makeFolder } from "../../../host/files.ts";
import type { SubordinateIds } from "../../../host/subordinate-ids.ts";
import { isNetworkSysctl } from "../../../kube/api/sysctls.ts";
import type { PodNetworkSpec } from "../../protocol/network.ts";
import type { PodState } from "../pod-state.ts";
import { NetworkError, type PodNetwork } from "../runtime.ts";
import { HubLink } from "./hub-link.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { setUp } from "./netlink.ts";
import { linkSysctls } from "./router.ts";
import { TunnelLink } from "./tunnel-link.ts";

/** How long a start waits before it says so. */
const patienceSeconds = { withCause: 15, without: 120 };
const pingGroups = "net/ipv4/ping_group_range";

/** The network of a pod that has a namespace of its own. `folder` is a private one of this host. */
export function ownNetwork(
  pod: PodState,
  namespace: NetworkNamespace,
  folder: string,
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
    if (!spec().tunnel) return new HubLink(namespace, spec);
    makeFolder(folder, join(folder, ".network"), 0o700);
    return new TunnelLink(namespace, pod, join(folder, ".network"));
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
