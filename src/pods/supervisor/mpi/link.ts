/** The connections from a pod's ranks to its supervisor. Both ends run one bundle, so these messages have no version. */

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { withDeadline } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { hostAndPort } from "../../../host/dial.ts";
import type { PodEvent, Usage } from "../../../sdk/provider.ts";
import { Channel, type Message, type Receiver } from "../../protocol/channel.ts";
import { channelSecurity } from "../../protocol/job.ts";
import type { StreamOptions, Termination } from "../runtime.ts";
import type { HostShare } from "./host-share.ts";

/** The first message of a connection. After the last two it carries what a supervisor's channel would. */
export type Greeting =
  | { type: "rank"; rank: number; size: number; host: string }
  | { type: "execOf"; id: number }
  | { type: "callOfApi" };

export type Order =
  /** The data that came since the last one is the pod's spec. */
  | { type: "spec" }
  /** A host's first rank gets no `share`, and makes it. */
  | { type: "start"; instanceId: string; share: HostShare | undefined }
  /** The supervisor may know before a rank that Slurm is signalling the job. */
  | { type: "shield"; graceSeconds: number; expectsSigterm: boolean }
  | { type: "signal"; signal: NodeJS.Signals | number }
  | { type: "kill" }
  | { type: "measure" }
  | ({ type: "execute"; id: number; command: string[] } & StreamOptions);

export interface RankExit {
  code: number;
  termination: Termination | undefined;
  /** Slurm had sent its task SIGTERM. */
  wasSignalled: boolean;
}

export type Report =
  | { type: "started"; share: HostShare }
  | { type: "notStarted"; message: string }
  | ({ type: "exited" } & RankExit)
  /** All its output has been sent, and nothing of its container is left. */
  | { type: "cleared" }
  | { type: "measured"; usage: Usage }
  | { type: "event"; event: PodEvent };

/** Holds a `LinkAddress` as JSON. No container gets it. */
export const linkVariable = "FARLET_RANK_LINK";

export interface LinkAddress {
  host: string;
  port: number;
  /** In hex, and of one run alone, so that no rank of an earlier one joins. */
  key: string;
}

/** All the ranks of a large job call at once. */
const handshakeMs = 60_000;
const maxConnections = 65_536;

export function send(channel: Channel, message: Greeting | Order | Report): void {
  channel.write("message", Buffer.from(JSON.stringify(message)));
}

export function receiverOf<T extends Greeting | Order | Report>(hear: (message: T) => void): Receiver {
  return { message: (message: Message) => hear(message as unknown as T) };
}

export async function listenForRanks(
  host: string,
  greeted: (greeting: Greeting, channel: Channel) => void,
): Promise<{ address: LinkAddress; close(): void }> {
  const key = randomBytes(32);
  const settings = { ...channelSecurity, handshakeTimeout: handshakeMs, noDelay: true, pskCallback: () => key };
  const listener = (await import("node:tls")).createServer(settings, (socket) => {
    const channel: Channel = new Channel(
      socket,
      receiverOf<Greeting>((greeting) => greeted(greeting, channel)),
    );
  });
  listener.maxConnections = maxConnections;
  listener.on("tlsClientError", (_error, socket) => socket.destroy());
  await once(listener.listen({ host, port: 0, backlog: maxConnections }), "listening");
  // A failed accept concerns that one rank, which says so itself.
  listener.on("error", () => {});
  const { port } = listener.address() as AddressInfo;
  return { address: { host, port, key: key.toString("hex") }, close: () => void listener.close() };
}

export async function callSupervisor({ host, port, key }: LinkAddress, greeting: Greeting): Promise<Channel> {
  const socket = (await import("node:tls")).connect({
    ...channelSecurity,
    host,
    port,
    pskCallback: () => ({ psk: Buffer.from(key, "hex"), identity: "rank" }),
    // This is asked only of a server that has shown a certificate instead.
    checkServerIdentity: () => new Error("the server does not have the key"),
  });
  socket.setNoDelay().setKeepAlive(true, 30_000);
  const channel = new Channel(socket, { message: () => {} });
  await withDeadline(handshakeMs, undefined, (signal) => once(socket, "secureConnect", { signal })).catch(
    (error: unknown) => {
      socket.destroy();
      const where = hostAndPort(host, port);
      throw new Error(`a rank cannot reach its pod's supervisor at ${where}: ${messageOf(error)}`, { cause: error });
    },
  );
  send(channel, greeting);
  return channel;
}
