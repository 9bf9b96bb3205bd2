import { createServer } from "node:net";
import { errorCode } from "../data/errors.ts";
import { listen } from "./listen.ts";

/** Binds the port for a moment. False means that another program has it, and any other failure throws. */
export async function isPortFree(host: string, port: number): Promise<boolean> {
  const server = createServer((socket) => socket.destroy());
  try {
    await listen(server, host, port);
    await new Promise((resolve) => server.close(resolve));
    return true;
  } catch (error) {
    if (errorCode(error) === "EADDRINUSE") return false;
    throw errorCode(error) === "EADDRNOTAVAIL" ? new Error(`${host} is no address of this host`) : error;
  }
}

/** For a check of the port that the configuration's `key` names. A farlet that is running has it rightly. */
export async function requireFreePort(
  { host, port }: { host: string; port: number },
  key: string,
  isRunning: boolean,
): Promise<string> {
  if (await isPortFree(host, port)) return `port ${port} of ${host} is free`;
  if (isRunning) return `port ${port} of ${host} is in use, as it is by a running farlet`;
  throw new Error(`another program has port ${port} of ${host}: end it, or change ${key}`);
}
