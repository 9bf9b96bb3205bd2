import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { subordinateIds } from "../../../host/subordinate-ids.ts";
import type { Channel } from "../../protocol/channel.ts";
import { tunnel } from "../../protocol/tunnel.ts";
import { peerOf } from "./tcp-table.ts";

const mostConnections = 256;
/** How long a call waits for farlet, which may be restarting. */
const patienceMs = 30_000;

/**
 * A port on the loopback of a job's host whose connections farlet carries to the API server. Only farlet can open a
 * channel, so it is told of each call and comes for it.
 */
export class ApiRelay {
  readonly #server = createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true });
  readonly #ids = subordinateIds()?.uids;
  readonly #waiting = new Map<Socket, NodeJS.Timeout>();
  readonly #watchers = new Set<() => void>();

  /** Gives the port. */
  async listen(): Promise<number> {
    this.#server.maxConnections = mostConnections;
    this.#server.on("connection", (socket) => {
      socket.on("error", () => {});
      this.#admit(socket).catch(() => socket.destroy());
    });
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    // A failed accept concerns that one call.
    this.#server.on("error", () => {});
    return (this.#server.address() as AddressInfo).port;
  }

  close(): void {
    this.#server.close();
  }

  /** `tell` is called for each call that waits, now or later. */
  watch(tell: () => void): () => void {
    this.#watchers.add(tell);
    this.#waiting.forEach(() => tell());
    return () => this.#watchers.delete(tell);
  }

  /** Joins the oldest call to the channel, until either ends. */
  async serve(channel: Channel): Promise<void> {
    const [socket] = this.#waiting.keys();
    if (!socket) throw new Error("no call of the API server waits");
    this.#forget(socket);
    const farlet = tunnel(channel);
    channel.send({ type: "opened" });
    await pipeline(socket, farlet, socket).catch(() => {});
  }

  async #admit(socket: Socket): Promise<void> {
    // The kernel may skip a line of its table while other sockets come and go.
    const caller = (await peerOf(socket)) ?? (await peerOf(socket)) ?? (await peerOf(socket));
    if (!caller || !this.#isOurs(caller.uid)) return void socket.destroy();
    const giveUp = (): void => {
      this.#forget(socket);
      socket.destroy();
    };
    this.#waiting.set(socket, setTimeout(giveUp, patienceMs));
    for (const tell of this.#watchers) tell();
  }

  #isOurs(uid: number): boolean {
    const { first = 0, count = 0 } = this.#ids ?? {};
    return uid === process.geteuid?.() || (uid >= first && uid < first + count);
  }

  #forget(socket: Socket): void {
    clearTimeout(this.#waiting.get(socket));
    this.#waiting.delete(socket);
  }
}
