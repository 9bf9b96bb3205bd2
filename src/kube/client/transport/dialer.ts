import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { unescape } from "node:querystring";
import { checkServerIdentity, connect as connectTls, type SecureContext } from "node:tls";
import { withDeadline } from "../../../async/time.ts";
import { endpointOf } from "../connection/proxy.ts";
import type { Connection } from "../connection/types.ts";

const dialTimeoutMs = 10_000;

/** Opens sockets to the API server: TCP, then the proxy's tunnel if there is one, then TLS. */
export class Dialer {
  readonly #connection: Connection;
  /** The outermost layer of each connection. */
  readonly #sockets = new Set<Socket>();
  #closed = false;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async dial(tls: SecureContext, protocols: string[]): Promise<Socket> {
    if (this.#closed) throw new Error("the client is closed");
    const layers: Socket[] = [];
    try {
      return await withDeadline(dialTimeoutMs, undefined, () => this.#open(tls, protocols, layers));
    } catch (error) {
      layers.at(-1)?.destroy();
      throw error;
    }
  }

  /** Ends every socket, in whatever state. */
  close(): void {
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy(new Error("the client is closed"));
  }

  async #open(secureContext: SecureContext, ALPNProtocols: string[], layers: Socket[]): Promise<Socket> {
    const { server, proxy, tlsServerName, insecureSkipTlsVerify } = this.#connection;
    const ready = async (socket: Socket, event: string): Promise<Socket> => {
      // TLS closes the socket under it. Closing that one first can crash Node.js 20 in mid-handshake.
      const inner = layers.at(-1);
      if (inner) this.#sockets.delete(inner);
      layers.push(socket);
      this.#sockets.add(socket);
      // The socket's user hears of errors. This covers the moments in which it has none.
      socket.on("error", () => undefined).once("close", () => this.#sockets.delete(socket));
      await once(socket, event);
      return socket;
    };
    const first = endpointOf(proxy ?? server);
    const tcp = connectTcp({ ...first, noDelay: true, keepAlive: true, keepAliveInitialDelay: 15_000 });
    let socket = await ready(tcp, "connect");
    if (proxy?.protocol === "https:") {
      socket = await ready(connectTls({ socket, host: first.host, servername: sni(first.host) }), "secureConnect");
    }
    if (proxy) await (proxy.protocol.startsWith("socks") ? socksTunnel : httpTunnel)(socket, proxy, server);
    if (server.protocol === "http:") return socket;
    const name = tlsServerName ?? endpointOf(server).host;
    const secure = connectTls({
      socket,
      secureContext,
      ALPNProtocols,
      servername: sni(name),
      rejectUnauthorized: !insecureSkipTlsVerify,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    });
    return ready(secure, "secureConnect");
  }
}

/** TLS forbids an address as the server's name. */
function sni(host: string): string | undefined {
  return isIP(host) ? undefined : host;
}

async function httpTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const target = `${server.hostname}:${endpointOf(server).port}`;
  const headers: Record<string, string> = { host: target, connection: "keep-alive" };
  if (proxy.username) {
    const secret = Buffer.from(`${unescape(proxy.username)}:${unescape(proxy.password)}`);
    headers["proxy-authorization"] = `Basic ${secret.toString("base64")}`;
  }
  const asked = request({ method: "CONNECT", path: target, headers, createConnection: () => socket }).end();
  const [{ statusCode, statusMessage }] = (await once(asked, "connect")) as [IncomingMessage];
  if (statusCode !== 200) throw new Error(`the proxy answered ${statusCode} ${statusMessage}`);
}

async function socksTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const { SocksClient } = await import("socks");
  try {
    await SocksClient.createConnection({
      command: "connect",
      existing_socket: socket,
      destination: endpointOf(server),
      proxy: { ...endpointOf(proxy), type: 5, userId: unescape(proxy.username), password: unescape(proxy.password) },
      timeout: dialTimeoutMs,
    });
  } catch (error) {
    // The library's error carries its options, and with them the password.
    throw new Error((error as Error).message);
  }
}
