import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";

/** A port of this machine that leads to `to`, over a link that can be slow, stall or break. */
export async function tcpRelay(to: { host: string; port: number }, at = "127.0.0.1") {
  const links = new Set<{ ends: Socket[]; isStalled: boolean }>();
  const relay = {
    to,
    port: 0,
    /** Each way. */
    delayMs: 0,
    /** While this is set, new connections are closed at once. */
    isDown: false,
    /** All that were ever let through. */
    connections: 0,
    sentBytes: 0,
    /** Breaks the link once, when `sentBytes` passes it. */
    cutAtBytes: Infinity,
    cut() {
      for (const { ends } of links) for (const end of ends) end.destroy();
    },
    /** The open connections pass nothing more, not even their end, until `resume`. */
    stall() {
      for (const link of links) link.isStalled = Boolean(link.ends.map((end) => end.pause()));
    },
    resume() {
      for (const link of links) link.isStalled = !link.ends.map((end) => end.resume());
    },
    stop: () => (server.close(), relay.cut()),
  };
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    if (relay.isDown) return void near.destroy();
    relay.connections++;
    const far = connect({ ...relay.to, allowHalfOpen: true, noDelay: true });
    const link = { ends: [near, far], isStalled: false };
    links.add(link);
    const later = (act: () => unknown) => (relay.delayMs ? setTimeout(act, relay.delayMs) : act());
    for (const [from, onto] of [link.ends, link.ends.toReversed()]) {
      from.on("data", (chunk) => {
        later(() => onto.write(chunk));
        if (from !== near || (relay.sentBytes += chunk.length) < relay.cutAtBytes) return;
        relay.cutAtBytes = Infinity;
        relay.cut();
      });
      from.on("end", () => later(() => onto.end())).on("error", () => {});
      from.on("close", (hadError) => {
        if (hadError && !link.isStalled) later(() => onto.destroy());
        if (onto.closed) links.delete(link);
      });
    }
  });
  await once(server.listen(0, at), "listening");
  relay.port = (server.address() as AddressInfo).port;
  return relay;
}
