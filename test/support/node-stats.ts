import { cluster } from "./cluster.ts";
import { adminOf, callKubelet } from "./kubelet-port.ts";
import type { Peering } from "./peering.ts";

export interface PodStats {
  podRef: { name: string; namespace: string; uid: string };
  containers: { name: string; cpu: { usageNanoCores?: number }; memory: { workingSetBytes: number } }[];
}

/** The pods that have figures in a node's summary. */
export async function measuredPods(owner: Pick<Peering, "getNode">): Promise<PodStats[]> {
  const port = (await owner.getNode())!.status!.daemonEndpoints!.kubeletEndpoint!.Port;
  const { body } = await callKubelet(port, "/stats/summary", await adminOf(cluster));
  return JSON.parse(body).pods.filter(({ containers }: PodStats) => containers?.length > 0);
}
