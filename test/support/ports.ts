import { once } from "node:events";
import { createServer, type AddressInfo, type Server } from "node:net";

export async function listenOnAnyPort(server: Pick<Server, "listen" | "address" | "once">) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** For a pod to listen on. The kernel gives no other caller this port soon. */
export async function freePort() {
  const server = createServer();
  const port = await listenOnAnyPort(server);
  await new Promise((resolve) => server.close(resolve));
  return port;
}
