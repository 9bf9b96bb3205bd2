import type { ChildProcess } from "node:child_process";
import { dialPod } from "../../../host/dial.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";
import { OwnConnector } from "../host-network/own-connect.ts";
import type { PodState } from "../pod-state.ts";
import type { PodNetwork } from "../runtime.ts";

/** Whose containers the children of this process are, since it may run several pods. */
const owners = new Map<number, PodState>();

export function noteOwner(child: ChildProcess, pod: PodState): void {
  const pid = child.pid as number;
  owners.set(pid, pod);
  child.once("exit", () => owners.delete(pid));
}

/** The network of a pod that shares its host's, whose address may change. `strays` gives its orphans, if they can escape. */
export function hostNetwork(pod: PodState, strays = (): number[] => []): PodNetwork {
  const podIP = (): string => pod.spec.podIP;
  const connector = new OwnConnector(podIP, { strays, isAnothers: (pid) => (owners.get(pid) ?? pod) !== pod });
  async function portsInUse({ ports = [] }: ContainerSpec): Promise<number[]> {
    const wanted = ports.filter(({ protocol = "TCP" }) => protocol === "TCP").map(({ containerPort }) => containerPort);
    const taken = await Promise.all(wanted.map((port) => connector.isTaken(port)));
    return wanted.filter((_, index) => taken[index]);
  }
  return { ready: () => Promise.resolve(), podIP, connect: connector.connect, dial: dialPod, portsInUse };
}
