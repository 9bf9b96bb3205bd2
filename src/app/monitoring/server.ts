import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import { messageOf } from "../../data/errors.ts";
import { hostAndPort } from "../../host/dial.ts";
import { createMetrics } from "./metrics.ts";
import { type StartedParts, whyNotReady } from "./started-parts.ts";

const limits = {
  maxHeaderSize: 16_384,
  headersTimeout: 10_000,
  requestTimeout: 10_000,
  connectionsCheckingInterval: 1000,
};
const maxConnections = 256;
/** Counting 30,000 pods is not free, so scrapes that come sooner than this share an answer. */
const scrapeEveryMs = 500;

/** Serves `/metrics`, `/livez` and `/readyz` to anyone who can reach the port. Gives a function that closes it. */
export async function serveMonitoring(
  listen: { host: string; port: number },
  parts: StartedParts,
): Promise<() => void> {
  const metrics = createMetrics(parts);
  let scrape: { at: number; text: Promise<string> } | undefined;

  async function answer({ method, url = "" }: IncomingMessage): Promise<[code: number, text: string]> {
    if (method !== "GET" && method !== "HEAD") return [405, "only GET is served\n"];
    const path = url.replace(/\?.*/s, "");
    // A restart mends no outage of the API server or a backend, so only a process that is stuck fails this.
    if (path === "/livez") return [200, "ok\n"];
    if (path === "/readyz") {
      const reason = whyNotReady(parts);
      return reason ? [503, `${reason}\n`] : [200, "ok\n"];
    }
    if (path !== "/metrics") return [404, "there are /metrics, /livez and /readyz\n"];
    const now = performance.now();
    if (!scrape || now - scrape.at > scrapeEveryMs) scrape = { at: now, text: metrics.registry.metrics() };
    return [200, await scrape.text];
  }

  const server = createServer(limits, (request, response) => {
    void answer(request)
      .catch((error: unknown): [number, string] => [500, messageOf(error)])
      .then(([code, text]) => {
        response.writeHead(code, { "content-type": metrics.registry.contentType, connection: "close" }).end(text);
      });
  });
  server.maxConnections = maxConnections;
  server.timeout = limits.requestTimeout;
  const close = (): void => {
    metrics.close();
    server.close();
    server.closeAllConnections();
  };
  await once(server.listen(listen), "listening").catch((error: unknown) => {
    close();
    const address = hostAndPort(listen.host, listen.port);
    throw new Error(`cannot open monitoring.listen, ${address}: ${messageOf(error)}`, { cause: error });
  });
  // A failed accept, as with no file descriptor left, must not end farlet.
  server.on("error", () => {});
  return close;
}
