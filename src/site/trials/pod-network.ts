import { Changes } from "../../async/changes.ts";
import { findHelper } from "../../host/helpers/find.ts";
import { routerAddress } from "../../pods/protocol/network.ts";
import { dismissAgent } from "../../pods/supervisor/network/agent.ts";
import { NetworkNamespace } from "../../pods/supervisor/network/namespace.ts";
import { Router } from "../../pods/supervisor/network/router.ts";

const programNames = ["slirp4netns", "nft", "kube-proxy", "coredns", "wireguard-go", "dnsmasq"] as const;

export type NetworkPrograms = Record<(typeof programNames)[number], string>;

export function networkPrograms(): NetworkPrograms {
  return Object.fromEntries(programNames.map((name) => [name, findHelper(name)])) as NetworkPrograms;
}

/** Makes a router with its rules and uplink, and gives a pod's namespace its link. Throws with what this host lacks. */
export async function tryPodNetwork(folder: string, signal?: AbortSignal): Promise<void> {
  const changes = new Changes();
  const open: NetworkNamespace[] = [];
  const router = await Router.create({ folder, launchFolder: folder, changes }).finally(dismissAgent);
  const { helper } = router.uplink;
  try {
    const programs = networkPrograms();
    const pod = await NetworkNamespace.create(folder);
    open.push(pod);
    await router.attach(pod, "192.0.2.1");
    await router.setRules(programs.nft, { dnat: [`ip daddr 192.0.2.2 dnat to ${routerAddress}`] });
    router.uplink.run(programs.slirp4netns, false);
    await changes.until(() => helper.pid ?? helper.trouble, Infinity, signal);
    signal?.throwIfAborted();
    if (helper.trouble) throw new Error(helper.trouble);
  } finally {
    await helper.stop();
    for (const namespace of [router.namespace, ...open]) namespace.close();
    dismissAgent();
  }
}
