import { join } from "node:path";
import { readReplaceable, writeFileAtomic } from "../../../host/files.ts";
import type { HubContact } from "../../protocol/gateway.ts";
import { newKeys } from "../../supervisor/network/wireguard.ts";

/** `network.json`: what jobs and gateways know a hub by, and so what stays when it is started again. */
export interface StoredNetwork {
  version: 1;
  privateKey: string;
  publicKey: string;
  range?: string;
  port?: number;
  /** What the nodes last told gateways. */
  contact?: HubContact;
}

export function networkFolder(stateDir: string): string {
  return join(stateDir, "network");
}

export function readNetwork(stateDir: string): StoredNetwork {
  return readReplaceable<StoredNetwork>(join(stateDir, "network.json"), 1) ?? { version: 1, ...newKeys() };
}

export function writeNetwork(stateDir: string, stored: StoredNetwork): void {
  const text = JSON.stringify(stored);
  if (JSON.stringify(readNetwork(stateDir)) !== text) writeFileAtomic(join(stateDir, "network.json"), text);
}
