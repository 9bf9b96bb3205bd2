import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer, type AddressInfo, type Server } from "node:net";
import { errorCode } from "../../src/data/errors.ts";
import { isPortFree } from "../../src/host/free-port.ts";

export async function listenOnAnyPort(server: Pick<Server, "listen" | "address" | "once">) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Between the default kubelet ports and those from 12000 on that tests name. The kernel gives none of them out. */
const spare = { first: 11_250, end: 12_000 };

/** For a pod or a program to listen on later. While this process lives, no other test gets it. */
export async function freePort() {
  for (;;) {
    const port = randomInt(spare.first, spare.end);
    // An abstract socket's name is shared by all accounts of a network, as a port is, and goes with its process.
    const claim = createServer().listen(`\0farlet-test-port-${port}`).unref();
    try {
      await once(claim, "listening");
      if (await isPortFree("127.0.0.1", port)) return port;
    } catch (error) {
      if (errorCode(error) !== "EADDRINUSE") throw error;
    }
  }
}
