import { dial, dialPod } from "../../../host/dial.ts";
import { readIfExists } from "../../../host/files.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";
import type { PodState } from "../pod-state.ts";
import type { PodNetwork } from "../runtime.ts";

const listenState = "0A";

/** The network of a pod that shares its host's, whose address may change. */
export function hostNetwork(pod: PodState): PodNetwork {
  return { ready: () => Promise.resolve(), podIP: () => pod.spec.podIP, connect: dial, dial: dialPod, portsInUse };
}

function portsInUse({ ports = [] }: ContainerSpec): number[] {
  const wanted = ports.filter(({ protocol = "TCP" }) => protocol === "TCP").map(({ containerPort }) => containerPort);
  if (wanted.length === 0) return [];
  const sockets = ["tcp", "tcp6"].flatMap((table) => readIfExists(`/proc/net/${table}`)?.split("\n") ?? []);
  const listening = new Set(
    sockets.flatMap((line) => {
      const [, address = "", , state] = line.trim().split(/\s+/);
      return state === listenState ? Number.parseInt(address.slice(-4), 16) : [];
    }),
  );
  return wanted.filter((port) => listening.has(port));
}
