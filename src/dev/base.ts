import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { readIfExists, readVersioned, writeFileAtomic } from "../host/files.ts";
import { startBase, type Base } from "../modules/base/base.ts";
import { keepPorts } from "./control-plane/ports.ts";
import type { Progress } from "./progress.ts";

export const devBaseName = "example";
export const devBaseEnv = "dev";
const identity = "base";
export const devBaseNode = `vnode.${identity}.${devBaseEnv}`;

const owners = { tunnel: "the HTTP tunnel", modules: "the base's modules", commands: "the base's commands" };

interface PortsRecord {
  version: 1;
  ports: Record<keyof typeof owners, number>;
}

/** The Node.js base of `farlet dev` without `-c`. */
export interface DevBase {
  /** The entry of `providers` that shows it as a node. */
  provider: object;
  /** Of the port that its modules share. */
  url: string;
  /** Call it once the provider listens, or the node has to wait for the second heartbeat. */
  start(): Promise<Base>;
}

/** Gives it the ports and the token that `dir` keeps. The caller holds the cluster's folder. */
export async function prepareBase(dir: string, progress: Progress): Promise<DevBase> {
  const [portsFile, tokenFile] = [join(dir, "ports.json"), join(dir, "token")];
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const ports = await keepPorts(owners, readVersioned<PortsRecord>(portsFile, 1)?.ports, progress);
  writeFileAtomic(portsFile, `${JSON.stringify({ version: 1, ports }, null, 2)}\n`);
  let token = readIfExists(tokenFile)?.trim();
  if (!token) writeFileAtomic(tokenFile, `${(token = randomBytes(32).toString("hex"))}\n`);
  const listen = `127.0.0.1:${ports.tunnel}`;
  const options = { token, identity, name: devBaseName, port: ports.modules, commandPort: ports.commands };
  return {
    provider: { type: "modules", node: "modules", env: devBaseEnv, http: { listen, tokenFile } },
    url: `http://127.0.0.1:${ports.modules}`,
    start: () => startBase({ farlet: `http://${listen}`, ...options }),
  };
}
