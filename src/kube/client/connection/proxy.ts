import { isIP } from "node:net";
import { ignoringErrors } from "../../../data/errors.ts";
import { isLoopback, parseNetwork, withinAny } from "../../../data/ip.ts";
import { hostOf } from "../../../host/dial.ts";
import { KubeconfigError } from "../../api/errors.ts";
import type { Environment } from "./types.ts";

const defaultPorts: Record<string, number> = { "http:": 80, "https:": 443, "socks5:": 1080, "socks5h:": 1080 };

/** What to dial for a URL, with a port even if none is written. */
export function endpointOf(url: URL): { host: string; port: number } {
  return { host: hostOf(url), port: Number(url.port || defaultPorts[url.protocol]) };
}

/** The error does not quote the URL, which may hold a password. */
export function parseProxy(text: string, where: string): URL {
  const full = text.includes("://") ? text : `http://${text}`;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url?.hostname && url.protocol in defaultPorts) return url;
  throw new KubeconfigError(`${where} is not an http, https or socks5 URL`);
}

/** The proxy that a Go program, and so kubectl, would choose. */
export function proxyFromEnvironment(server: URL, env: Environment): URL | undefined {
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = env[variable] || env[variable.toLowerCase()];
  if (!proxy) return undefined;
  const { host, port } = endpointOf(server);
  if (isLoopback(host)) return undefined;
  const exceptions = (env["NO_PROXY"] || env["no_proxy"] || "").toLowerCase().split(",");
  return exceptions.some((rule) => matches(rule.trim(), host, port)) ? undefined : parseProxy(proxy, variable);
}

function matches(rule: string, host: string, port: number): boolean {
  if (rule === "*") return true;
  if (rule.includes("/") || isIP(rule)) return inRange(host, rule);
  const [, name = "", rulePort] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(rule) ?? [];
  if (name === "" || (rulePort !== undefined && Number(rulePort) !== port)) return false;
  if (isIP(name) || isIP(host)) return inRange(host, name);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/** `range` is an address or a CIDR. Anything else contains nothing. */
function inRange(host: string, range: string): boolean {
  return ignoringErrors(() => withinAny([parseNetwork(range)])(host)) ?? false;
}
