/** What farlet and supervisors tell a hub over its socket, one line of JSON each. Fields may be added. */

import { hostname } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { shortHash } from "../../data/hash.ts";
import { parseJson } from "../../data/parse-json.ts";
import { memoryPath, sharedMemory } from "./memory-folder.ts";
import { hubAddress, type HostPort } from "./network.ts";

export const hubSocket = "hub.sock";
export const hubLock = "lock";
export const hubLog = "hub.log";

/** The sockets at which farlet waits for the calls of a hub that has no `access`, and where callers find each. */
export const relays = {
  /** Pods' calls of the API server. */
  api: { socket: "api.sock", address: { host: hubAddress, port: 6443 } },
  /** What kube-proxy and CoreDNS read, in plain HTTP. No pod reaches the router's loopback. */
  reader: { socket: "reader.sock", address: { host: "127.0.0.1", port: 8001 } },
};

/** Where the hub of an entry's `network` folder may have its own. It may hold farlet's credentials, so memory comes first. */
export function hubFolders(owner: string): { name: string; inMemory: string; onDisk: string } {
  const name = `hub-${shortHash(owner, 16)}`;
  return { name, inMemory: memoryPath(sharedMemory, name), onDisk: join(owner, `hub-${shortHash(hostname())}`) };
}

export interface Endpoint {
  host: string;
  port: number;
}

/** How kube-proxy and CoreDNS reach the API server, and as whom. */
export interface ApiAccess {
  server: string;
  tlsServerName?: string;
  insecureSkipTlsVerify?: boolean;
  proxy?: string;
  headers?: Record<string, string | string[]>;
  authorization?: string;
  ca?: string;
  cert?: string;
  key?: string;
}

/** All that a hub is to be. farlet sends the whole of it after each change, and the hub stores none of it. */
export interface HubConfig {
  type: "configure";
  revision: number;
  /** The node that kube-proxy serves. */
  node: string;
  programs: Record<"slirp4netns" | "nft" | "kube-proxy" | "coredns", string>;
  /** Without it, farlet carries each call of the API server. */
  access?: ApiAccess;
  /** What pods send to `service` goes to `server`. Without this, it goes to that Service's endpoints. */
  api?: { service: Endpoint; server: Endpoint };
  /** Of the pods, and of what lies behind gateways. */
  ranges: string[];
  /** The addresses that pods have. While there are any, the hub outlives farlet. */
  pods: string[];
  /** By these it sees, once farlet has gone, when the last of those pods has ended. */
  podFolders?: { paths: string[]; areJobs: boolean };
  tunnel?: {
    program: string;
    privateKey: string;
    /** 0 for any. */
    port: number;
    /** No other will do if that one is taken. */
    isFixed: boolean;
    /** The ranges behind each public key. */
    peers: Record<string, string[]>;
    /** The keys of those peers that are gateways. */
    gateways?: string[];
  };
}

export interface HubStatus {
  /** The file that the hub runs, which tells its release. */
  bundle: string;
  /** Of the last configuration that it has taken in. */
  revision: number;
  /** All its helpers serve. */
  ready: boolean;
  trouble?: string;
  /** Of the tunnel. */
  port?: number;
  /** The keys of the gateways that it has a session with. */
  heard?: string[];
}

/** A supervisor asks for its pod's link. The pod's host ports are open while the connection is. */
export interface AttachRequest {
  type: "attach";
  address: string;
  /** Paths at which the hub can open the pod's namespaces. */
  namespaces: { user: string; net: string };
  hostPorts: HostPort[];
  /** The router that last gave the pod its link. */
  router?: string;
}

export interface AttachAnswer {
  /** Set if the pod has its link. */
  router?: string;
  trouble?: string;
}

export function sendLine(socket: Duplex, message: HubConfig | HubStatus | AttachRequest | AttachAnswer): void {
  socket.write(`${JSON.stringify(message)}\n`);
}

/** Resolves when the connection has ended. Only the account itself can reach the socket, so its lines are trusted. */
export function readLines<T>(socket: Duplex, take: (message: T) => void): Promise<void> {
  const lines = createInterface(socket.on("error", () => {})).on("error", () => {});
  lines.on("line", (line) => {
    const message = parseJson(line);
    if (message) take(message as T);
  });
  return new Promise((resolve) => (socket.closed ? resolve() : socket.once("close", resolve)));
}
