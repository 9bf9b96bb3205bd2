import { readIfExists } from "../../../host/files.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";

const listenState = "0A";

/** Those of a container's TCP ports on which something of the host listens already. */
export function portsInUse({ ports = [] }: ContainerSpec): number[] {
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
