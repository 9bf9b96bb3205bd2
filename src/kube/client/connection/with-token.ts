import { RotatingCredentials } from "./credentials.ts";
import { parseProxy, proxyFromEnvironment } from "./proxy.ts";
import type { Connection } from "./types.ts";

export interface TokenAccess {
  /** Begins every error message. */
  source: string;
  server: string;
  ca?: string;
  tlsServerName?: string;
  insecureSkipTlsVerify?: boolean;
  proxy?: string;
  /** Called now, once a minute while the connection is used, and after a 401. */
  token(this: void): Promise<string>;
}

/** A connection that no file describes. */
export async function connectionWithToken(access: TokenAccess): Promise<Connection> {
  const { source, ca, tlsServerName, insecureSkipTlsVerify, proxy, token } = access;
  const server = new URL(access.server);
  if (server.protocol !== "https:") throw new Error(`${source}: a token is sent only to an https server`);
  const spec = { source, rereadMs: 60_000, ca: ca === undefined ? undefined : { text: ca }, token: { read: token } };
  return {
    server,
    source,
    tlsServerName,
    insecureSkipTlsVerify,
    proxy: proxy ? parseProxy(proxy, source) : proxyFromEnvironment(server, process.env),
    credentials: await RotatingCredentials.load(spec),
  };
}
