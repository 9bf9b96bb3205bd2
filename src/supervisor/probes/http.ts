import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Probe } from "../../kube/types.ts";
import type { ActionOptions } from "./actions.ts";

type HttpGet = NonNullable<Probe["httpGet"]> & { host: string; port: number };

const maxRedirects = 10;

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** The status of a GET, after redirects within the host. As on a kubelet, certificates are not checked. */
export async function httpCheck(get: HttpGet, { purpose, signal }: ActionOptions): Promise<number> {
  const given = new Map<string, string[]>();
  for (const { name, value } of get.httpHeaders ?? [])
    given.set(name.toLowerCase(), [...(given.get(name.toLowerCase()) ?? []), value]);
  const headers = {
    "user-agent": purpose === "probe" ? "kube-probe/1.34" : "kube-lifecycle/1.34",
    accept: "*/*",
    ...Object.fromEntries(Array.from(given, ([name, values]) => [name, values.length === 1 ? values[0] : values])),
  };
  const path = (get.path ?? "").replace(/^\/?/, "/");
  let url = new URL(`${get.scheme === "HTTPS" ? "https" : "http"}://${hostAndPort(get.host, get.port)}${path}`);
  for (let redirects = 0; redirects < maxRedirects; redirects++) {
    const client = url.protocol === "https:" ? await import("node:https") : await import("node:http");
    const request = client.get(url, { headers, signal, agent: false, rejectUnauthorized: false }).on("error", () => {});
    const [response] = (await once(request, "response")) as [IncomingMessage];
    response.destroy();
    const {
      statusCode = 0,
      headers: { location },
    } = response;
    const next = location && [301, 302, 303, 307, 308].includes(statusCode) ? new URL(location, url) : undefined;
    if (next?.hostname !== url.hostname) return statusCode;
    url = next;
  }
  throw new Error(`stopped after ${maxRedirects} redirects`);
}
