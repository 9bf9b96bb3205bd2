/**
 * What farlet and the relay tell one another. farlet opens a connection through the API server's proxy, on which the
 * relay is the HTTP/2 client: each request has one `Message` in a header, and the stream of a `call` has its bytes.
 */

import type { Http2Session, Http2Stream } from "node:http2";
import type { Socket } from "node:net";
import { z } from "zod";
import { parseJson } from "../data/parse-json.ts";
import type { Node } from "../kube/api/types.ts";

/** Of its Service, its Deployment and its account. */
export const relayName = "farlet-relay";
export const relayProtocol = "v1.relay.farlet.io";
/** Where the API server's proxy calls it. */
export const relayPort = 12_250;
/** It gives one to each Node and each registration of webhooks. */
export const relayedPorts = { first: 12_251, last: 14_249 };

/**
 * On a Node or a MutatingWebhookConfiguration: the session that gets its calls. So the right to write the object is
 * the only proof that the relay asks for. No kubelet may set a label with this prefix.
 */
export const sessionLabel = "node-restriction.kubernetes.io/farlet-session";
export const relayCondition = "farlet.io/RelayConnected";

export interface Endpoint {
  address: string;
  port: number;
}

/** Names the object that a port belongs to. */
export type Owner = `${"nodes" | "webhooks"}/${string}`;

const message = z.discriminatedUnion("type", [
  z.object({ type: z.literal("hello"), session: z.string().regex(/^[0-9a-f]{32}$/), address: z.ipv4().or(z.ipv6()) }),
  z.object({ type: z.literal("port"), owner: z.string(), port: z.int().min(1).max(65_535) }),
  z.object({ type: z.literal("full"), owner: z.string() }),
  z.object({ type: z.literal("withdrawn"), owner: z.string() }),
  z.object({ type: z.literal("call"), owner: z.string() }),
]);

export type Message = z.infer<typeof message>;
export const messageHeader = "farlet-message";

export function parseMessage(header: unknown): Message | undefined {
  return message.safeParse(parseJson(String(header))).data;
}

/** What the API server dials for a Node. */
export function endpointOf(node: Node | undefined): Endpoint | undefined {
  const address = node?.status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
  const port = node?.status?.daemonEndpoints?.kubeletEndpoint?.Port;
  return address && port ? { address, port } : undefined;
}

/** The usual window of 64 KiB would let a call carry little more than 1 MB a second at 50 ms. */
export const sessionOptions = { settings: { initialWindowSize: 2 ** 20, enablePush: false }, maxSessionMemory: 256 };
const sessionWindow = 16 * 2 ** 20;

export interface Heartbeat {
  everyMs: number;
  /** This many beats in a row without a byte end the session. */
  misses: number;
}

export const defaultHeartbeat: Heartbeat = { everyMs: 3000, misses: 5 };

/** Resolves with the cause once the session has ended. Any byte shows life, since a PING may wait behind much data. */
export function keepSession(session: Http2Session, socket: Socket, { everyMs, misses }: Heartbeat): Promise<string> {
  let [bytesRead, missed, cause] = [socket.bytesRead, 0, "it was closed"];
  const beating = setInterval(() => {
    if (session.destroyed) return;
    missed = socket.bytesRead === bytesRead ? missed + 1 : 0;
    bytesRead = socket.bytesRead;
    if (missed < misses) return void session.ping(() => {});
    session.destroy(new Error(`it was silent for ${(misses * everyMs) / 1000} s`));
    socket.destroy();
  }, everyMs);
  session.once("remoteSettings", () => session.destroyed || session.setLocalWindowSize(sessionWindow));
  session.once("goaway", () => session.destroy());
  session.on("error", (error: Error) => (cause = error.message));
  return new Promise((resolve) => {
    session.once("close", () => {
      clearInterval(beating);
      socket.destroy();
      resolve(cause);
    });
  });
}

/** How long the other side has to end a call whose socket has closed. */
const lingerMs = 5000;

/**
 * Carries bytes both ways, until either ends. A socket that breaks ends its stream in order, because an HTTP/2 server
 * gives up the whole session after many resets.
 */
export function splice(stream: Http2Stream, socket: Socket): void {
  let lingering: NodeJS.Timeout | undefined;
  socket.on("error", () => {}).pipe(stream);
  stream.on("error", () => {}).pipe(socket);
  socket.once("close", () => {
    if (stream.destroyed) return;
    stream.unpipe().resume();
    const linger = (): void => {
      if (!stream.destroyed) lingering = setTimeout(() => stream.destroy(), lingerMs);
    };
    // What a socket sent before it ended in order may still wait for a slow reader.
    stream.end(() => socket.readableEnded && linger());
    if (!socket.readableEnded) linger();
  });
  stream.once("close", () => {
    clearTimeout(lingering);
    if (stream.readableEnded) socket.destroySoon();
    else socket.destroy();
  });
}
