import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { errorCode } from "../../host/files.ts";
import type { Progress } from "../progress.ts";

const owners = {
  etcd: "etcd",
  etcdPeer: "etcd's peers",
  apiServer: "the API server",
  scheduler: "the scheduler",
  controllerManager: "the controller manager",
};

export type Ports = Record<keyof typeof owners, number>;

/** Below the ports that Linux gives to outgoing connections, one of which could sit on a kept port at any time. */
const range = { first: 20_000, end: 30_000 };

/** Keeps each port that is still free, and chooses the others. */
export async function choosePorts(kept: Ports | undefined, progress: Progress): Promise<Ports> {
  const ports: Partial<Ports> = { ...kept };
  for (const name of Object.keys(owners) as (keyof Ports)[]) {
    const old = ports[name];
    if (old !== undefined && (await isFree(old))) continue;
    const port = await freePort(Object.values(ports));
    if (old !== undefined) progress(`Port ${old}, kept for ${owners[name]}, is taken: using ${port}`, "notice");
    ports[name] = port;
  }
  return ports as Ports;
}

export async function freePort(except: number[]): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(range.first, range.end);
    if (!except.includes(port) && (await isFree(port))) return port;
  }
  throw new Error(`found no free port on 127.0.0.1 from ${range.first} to ${range.end - 1}`);
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy());
    server.once("error", (error) => (errorCode(error) === "EADDRINUSE" ? resolve(false) : reject(error)));
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });
}
