import type { ServerOptions } from "ws";
import type { Channel } from "../../../../kube/client/streams/channel.ts";
import { HttpError } from "../../http-error.ts";
import { formatOutcome } from "../outcome.ts";
import { headerValues, lingerMs, parsePort, type CommandSession, type Transport, type Upgrade } from "../session.ts";
import { WebSocketConnection } from "./connection.ts";

const forwardProtocols = ["v4.channel.k8s.io", "v4.base64.channel.k8s.io"];
const commandProtocols = ["v5.channel.k8s.io", ...forwardProtocols, "channel.k8s.io", "base64.channel.k8s.io"];
const channelNumbers = { stdin: 0, stdout: 1, stderr: 2, error: 3, resize: 4 };

/** As much as a kubelet takes: some clients send a whole file as one message. */
export const maxMessageBytes = 32 * 1024 * 1024;

/** Each takes two channels, and a base64 message has one ASCII character to name its own. */
const maxPorts = 40;

export const webSocketTransport: Transport = {
  openCommand: (upgrade, wanted) =>
    switchProtocols(upgrade, commandProtocols, (connection) => {
      // An empty message on the first output tells the caller that the channels are ready.
      const first = wanted.find((name) => name === "stdout" || name === "stderr") ?? "error";
      const open = (name: keyof typeof channelNumbers): Channel => {
        const channel = connection.open(channelNumbers[name], name === first ? Buffer.alloc(0) : undefined);
        if (name !== "stdin" && name !== "resize") channel.input.destroy();
        return channel;
      };
      const error = open("error");
      return {
        channels: Object.fromEntries(wanted.map((name) => [name, open(name)])),
        gone: connection.gone,
        finish(outcome) {
          error.close(formatOutcome(outcome, connection.protocol));
          connection.close();
        },
      } satisfies CommandSession;
    }),

  async openForward(upgrade, query, serve) {
    const ports = parsePorts(query);
    return switchProtocols(upgrade, forwardProtocols, (connection) => {
      const served = ports.map((port, index) => {
        const greeting = Buffer.alloc(2);
        greeting.writeUInt16LE(port);
        const data = connection.open(2 * index, greeting);
        const error = connection.open(2 * index + 1, greeting);
        error.input.destroy();
        return serve({ port, data, error, halfClose: false });
      });
      void Promise.all(served).then(() => connection.close());
      return connection;
    });
  },
};

async function switchProtocols<T>(
  { request, socket, head, log }: Upgrade,
  supported: string[],
  start: (connection: WebSocketConnection) => T,
): Promise<T | undefined> {
  const offered = headerValues(request, "sec-websocket-protocol");
  const protocol = offered.find((name) => supported.includes(name));
  if (offered.length > 0 && protocol === undefined) {
    throw new HttpError(
      400,
      `unable to upgrade: unable to negotiate protocol: the server accepts ${supported.join(", ")}`,
    );
  }
  // An empty header offers nothing, but `ws` would refuse it.
  if (offered.length === 0) delete request.headers["sec-websocket-protocol"];
  const { WebSocketServer } = await import("ws");
  if (socket.destroyed) return undefined;
  const options: ServerOptions & { closeTimeout: number } = {
    noServer: true,
    clientTracking: false,
    autoPong: false,
    maxPayload: maxMessageBytes,
    closeTimeout: lingerMs,
    handleProtocols: () => protocol ?? false,
  };
  return new Promise((resolve) => {
    // `ws` itself answers a bad handshake, and closes the socket.
    socket.once("close", () => resolve(undefined));
    new WebSocketServer(options).handleUpgrade(request, socket, head, (webSocket) =>
      resolve(start(new WebSocketConnection(webSocket, log))),
    );
  });
}

function parsePorts(query: URLSearchParams): number[] {
  const texts = query.getAll("port").flatMap((list) => list.split(","));
  if (texts.length === 0) throw new HttpError(400, 'query parameter "port" is required');
  if (texts.length > maxPorts) throw new HttpError(400, `a WebSocket forwards at most ${maxPorts} ports`);
  return texts.map((text) => {
    const port = parsePort(text);
    if (port === undefined) throw new HttpError(400, `port "${text}" is not a number from 1 to 65535`);
    return port;
  });
}
