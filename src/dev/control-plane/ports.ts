import { randomInt } from "node:crypto";
import { isPortFree } from "../../host/free-port.ts";
import type { Progress } from "../progress.ts";

const servers = {
  etcd: "etcd",
  etcdPeer: "etcd's peers",
  apiServer: "the API server",
  scheduler: "the scheduler",
  controllerManager: "the controller manager",
};

export type Ports = Record<keyof typeof servers, number>;

/** Below the ports that Linux gives to outgoing connections, one of which could sit on a kept port at any time. */
const range = { first: 20_000, end: 30_000 };

export function choosePorts(kept: Ports | undefined, progress: Progress): Promise<Ports> {
  return keepPorts(servers, kept, progress);
}

/** Keeps each port that is still free, and chooses the others. `owners` names each for the user. */
export async function keepPorts<Name extends string>(
  owners: Record<Name, string>,
  kept: Record<Name, number> | undefined,
  progress: Progress,
): Promise<Record<Name, number>> {
  const ports: Record<string, number> = { ...kept };
  for (const name of Object.keys(owners) as Name[]) {
    const old = ports[name];
    if (old !== undefined && (await isPortFree("127.0.0.1", old))) continue;
    const port = await freePort(Object.values(ports));
    if (old !== undefined) progress(`Port ${old}, kept for ${owners[name]}, is taken: using ${port}`, "notice");
    ports[name] = port;
  }
  return ports;
}

export async function freePort(except: number[]): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(range.first, range.end);
    if (!except.includes(port) && (await isPortFree("127.0.0.1", port))) return port;
  }
  throw new Error(`found no free port on 127.0.0.1 from ${range.first} to ${range.end - 1}`);
}
