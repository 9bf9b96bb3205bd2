import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { packetMeter } from "./packet-meter.ts";

export interface BrokerOptions {
  host: string;
  port: number;
  /** With either, it takes only clients that give both. */
  username: string | undefined;
  password: string | undefined;
  maxConnections: number;
  maxMessageBytes: number;
}

const maxTopicBytes = 64 * 1024;

function digest(username = "", password = ""): Buffer {
  return createHash("sha256")
    .update(JSON.stringify([username, password]))
    .digest();
}

/** An MQTT 3.1.1 broker in this process, until the signal aborts. It retains nothing. */
export async function startBroker(options: BrokerOptions, signal: AbortSignal): Promise<void> {
  const { host, port, username, password, maxMessageBytes } = options;
  const { Aedes } = await import("aedes");
  const isOpen = username === undefined && password === undefined;
  const broker = await Aedes.createBroker({
    // A Java base's id is a prefix and its identity, which is longer than MQTT 3.1's 23 characters.
    maxClientsIdLength: 1024,
    connectTimeout: 10_000,
    authenticate: (_client, name, word, done) =>
      done(null, isOpen || timingSafeEqual(digest(name, word?.toString()), digest(username, password))),
    authorizePublish(_client, packet, done): void {
      packet.retain = false;
      done(packet.payload.length > maxMessageBytes || packet.topic.startsWith("$") ? new Error("refused") : null);
    },
  });
  const server = createServer({ noDelay: true }, (socket) => {
    broker.handle(socket);
    // The broker reads with `read`, so this only listens in. It would otherwise gather a packet of any size.
    const fits = packetMeter(maxMessageBytes + maxTopicBytes);
    socket.on("data", (chunk: Buffer) => fits(chunk) || socket.destroy());
  });
  server.maxConnections = options.maxConnections;
  const close = (): void => {
    server.close();
    broker.close();
  };
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    close();
    throw error;
  });
  if (signal.aborted) close();
  signal.addEventListener("abort", close);
}
