import { once } from "node:events";
import type { IncomingMessage, RequestOptions } from "node:http";
import { dial, dialFailure, hostAndPort, hostOf } from "../host/dial.ts";
import type { Probe } from "../kube/api/types.ts";
import type { ActionOptions, Connect } from "./action-options.ts";

type HttpGet = NonNullable<Probe["httpGet"]> & { host: string; port: number };

const maxRedirects = 10;

export function urlOf({ scheme, host, port, path = "" }: HttpGet): URL {
  return new URL(`${scheme === "HTTPS" ? "https" : "http"}://${hostAndPort(host, port)}${path.replace(/^\/?/, "/")}`);
}

/** Names are sent as Go spells them. An empty `Accept` takes the header away. */
function headersOf(
  { httpHeaders = [] }: HttpGet,
  purpose: ActionOptions["purpose"],
): Record<string, string | string[]> {
  const given = new Map<string, string[]>();
  for (const { name, value } of httpHeaders) {
    const spelled = name.toLowerCase().replace(/(?<=^|-)[a-z]/g, (letter) => letter.toUpperCase());
    given.set(spelled, [...(given.get(spelled) ?? []), value]);
  }
  if (!given.has("User-Agent")) given.set("User-Agent", [`kube-${purpose === "probe" ? "probe" : "lifecycle"}/1.34`]);
  if (!given.has("Accept")) given.set("Accept", ["*/*"]);
  for (const name of ["Accept", "User-Agent"]) if (given.get(name)?.[0] === "") given.delete(name);
  return Object.fromEntries(Array.from(given, ([name, values]) => [name, values.length > 1 ? values : values.join()]));
}

async function send(
  url: URL,
  options: RequestOptions & { signal: AbortSignal },
  connect: Connect,
): Promise<IncomingMessage> {
  const isSecure = url.protocol === "https:";
  const client = isSecure ? await import("node:https") : await import("node:http");
  const socket = await connect({
    host: hostOf(url),
    port: Number(url.port || (isSecure ? 443 : 80)),
    signal: options.signal,
  });
  // An agent of its own starts TLS on the socket that it is given.
  const over = isSecure ? { agent: false, socket } : { createConnection: () => socket };
  try {
    const request = client.get(url, { ...options, ...over }).on("error", () => {});
    return ((await once(request, "response")) as [IncomingMessage])[0];
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** The status of a GET, after redirects within the host. As on a kubelet, certificates are not checked. */
export async function httpCheck(
  get: HttpGet,
  { purpose, signal, route }: ActionOptions,
  connect: Connect = dial,
): Promise<number> {
  const headers = headersOf(get, purpose);
  // Go's parser, unlike the strict one here, takes lines that end in a bare line feed.
  const options = { headers, signal, rejectUnauthorized: false, insecureHTTPParser: true };
  let url = urlOf(get);
  for (let redirects = 0; redirects < maxRedirects; redirects++) {
    const response = await send(route?.(url) ?? url, options, connect).catch((error: unknown) => {
      throw new Error(`Get "${url.href}": ${dialFailure(error)}`);
    });
    response.destroy();
    const { statusCode = 0, headers: answered } = response;
    const redirected = answered.location && [301, 302, 303, 307, 308].includes(statusCode);
    const next = redirected ? new URL(answered.location ?? "", url) : undefined;
    if (next?.hostname !== url.hostname) return statusCode;
    url = next;
  }
  throw new Error(`stopped after ${maxRedirects} redirects`);
}
