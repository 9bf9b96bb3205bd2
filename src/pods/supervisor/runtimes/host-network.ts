import { dialPod } from "../../../host/dial.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";
import { OwnConnector } from "../host-network/own-connect.ts";
import type { PodState } from "../pod-state.ts";
import type { PodNetwork } from "../runtime.ts";

/** The network of a pod that shares its host's, whose address may change. `strays` gives its orphans, if they can escape. */
export function hostNetwork(pod: PodState, strays = (): number[] => []): PodNetwork {
  const podIP = (): string => pod.spec.podIP;
  const connector = new OwnConnector(podIP, strays);
  async function portsInUse({ ports = [] }: ContainerSpec): Promise<number[]> {
    const wanted = ports.filter(({ protocol = "TCP" }) => protocol === "TCP").map(({ containerPort }) => containerPort);
    const taken = await Promise.all(wanted.map((port) => connector.isTaken(port)));
    return wanted.filter((_, index) => taken[index]);
  }
  return { ready: () => Promise.resolve(), podIP, connect: connector.connect, dial: dialPod, portsInUse };
}
