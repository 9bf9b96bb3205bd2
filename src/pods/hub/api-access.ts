/** How the hub's namespace reaches the API server, which may listen on the host's loopback alone. */

import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { messageOf } from "../../data/errors.ts";
import { isLoopback } from "../../data/ip.ts";
import { hostOf } from "../../host/dial.ts";
import type { ApiAccess, HubConfig } from "../protocol/hub.ts";
import { uplinkNetwork } from "../protocol/network.ts";
import type { Rules } from "../supervisor/network/router.ts";

/** Beside the kubeconfig. Both programs read it again each minute, so a new token restarts neither. */
export const tokenFile = "token";
export const contextName = "hub";

/** By name, so that a resolver's outage does not hold up new pods. */
const lastFound = new Map<string, LookupAddress>();

/** A host's address as it is from behind the uplink. */
export async function behindUplink(
  host: string,
  find = (): Promise<LookupAddress> => lookup(host, { family: 4 }),
): Promise<string> {
  const { address, family } = await find().catch((error: unknown) => {
    const last = lastFound.get(host);
    if (!last) throw new Error(`the API server's name ${host} has no IPv4 address: ${messageOf(error)}`);
    return last;
  });
  lastFound.set(host, { address, family });
  // Linux takes the address of none for the loopback, and k3d's kubeconfig relies on that.
  if (isLoopback(address) || address === "0.0.0.0") return uplinkNetwork.host;
  if (family !== 4) throw new Error(`the pod network is IPv4, and the API server is at ${host}`);
  return address;
}

/** The one thing of the host's loopback that pods may reach, and only as the Service `kubernetes`. */
export function apiRules({ service, server }: NonNullable<HubConfig["api"]>, address: string): Rules {
  return {
    dnat: [`ip daddr ${service.host} tcp dport ${service.port} dnat to ${address}:${server.port}`],
    forward: [
      `ct status dnat ct original ip daddr ${service.host} ip daddr ${address} tcp dport ${server.port} accept`,
    ],
  };
}

/** Node.js sends each character of a header as one byte. */
function impersonation(headers: ApiAccess["headers"] = {}): object {
  const values = (name: string): string[] =>
    [headers[name] ?? []].flat().map((one) => Buffer.from(one, "latin1").toString());
  const extra = Object.keys(headers).flatMap((name) => {
    const key = /^impersonate-extra-(.*)/.exec(name)?.[1];
    return key ? [[decodeURIComponent(key), values(name)] as const] : [];
  });
  return {
    as: values("impersonate-user")[0],
    "as-uid": values("impersonate-uid")[0],
    "as-groups": values("impersonate-group"),
    "as-user-extra": Object.fromEntries(extra),
  };
}

/** `isOnLoopback` tells of the proxy if there is one, and otherwise of the server. */
export function kubeconfigOf(access: ApiAccess, isOnLoopback: boolean): { kubeconfig: string; token: string } {
  const [server, proxy] = [new URL(access.server), access.proxy ? new URL(access.proxy) : undefined];
  const { tlsServerName = hostOf(server), insecureSkipTlsVerify, authorization = "" } = access;
  if (isOnLoopback) (proxy ?? server).hostname = uplinkNetwork.host;
  const base64 = (pem?: string): string | undefined => pem && Buffer.from(pem).toString("base64");
  const token = /^Bearer (.*)/.exec(authorization)?.[1] ?? "";
  const basic = Buffer.from(/^Basic (.*)/.exec(authorization)?.[1] ?? "", "base64").toString();
  const [, username, password] = /^(.*?):(.*)$/s.exec(basic) ?? [];
  const cluster = {
    server: server.href.replace(/\/$/, ""),
    "tls-server-name": tlsServerName,
    "proxy-url": proxy?.href,
    ...(insecureSkipTlsVerify
      ? { "insecure-skip-tls-verify": true }
      : { "certificate-authority-data": base64(access.ca) }),
  };
  const user = {
    "client-certificate-data": base64(access.cert),
    "client-key-data": base64(access.key),
    tokenFile: token ? tokenFile : undefined,
    username,
    password,
    ...impersonation(access.headers),
  };
  const name = contextName;
  const kubeconfig = JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  });
  return { kubeconfig, token };
}
