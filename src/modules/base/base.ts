/** `farlet/base`: a process that loads Node.js modules at farlet's command. */

import { randomUUID } from "node:crypto";
import { mkdtemp } from "node:fs/promises";
import { createServer } from "node:http";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { limitPerCaller } from "../../async/rate-limit.ts";
import { errorCode } from "../../data/errors.ts";
import { hostAndPort } from "../../host/dial.ts";
import { close, listen } from "../../host/listen.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { silentLogger } from "../../telemetry/log.ts";
import { createCommandServer } from "./command-server.ts";
import { startHeartbeats, type Heartbeats } from "./heartbeats.ts";
import { Modules } from "./modules.ts";
import { baseOptions, defaultIdentity, type BaseOptions } from "./options.ts";
import { parse } from "./requests.ts";

/** How large a body may be is each module's business: it is passed on as it comes. */
const webLimits = { headersTimeout: 10_000, requestTimeout: 300_000, connectionsCheckingInterval: 2000 };
const mostWebConnections = 8192;

export type { ModuleContext, ModuleExports } from "./module-api.ts";
export type { BaseOptions };

export interface Base {
  identity: string;
  /** Of the port that the modules share. */
  url: string;
  commandPort: number;
  /** Says goodbye to farlet, lets requests finish, stops the modules and removes their files. */
  stop(): Promise<void>;
}

function adviseOn(option: string, flag: string): (error: Error) => never {
  return (error) => {
    if (errorCode(error) === "EADDRINUSE") error.message += `: choose another ${option} (${flag}), or 0 for a free one`;
    throw error;
  };
}

/** Resolves once both ports listen, whether or not farlet can be reached. */
export async function startBase(options: BaseOptions): Promise<Base> {
  const settings = parse(baseOptions, options);
  const { address, name, version, clusterName, log = silentLogger } = settings;
  const folder = await mkdtemp(join(tmpdir(), "farlet-base-"));
  const life = new AbortController();
  let heartbeats: Heartbeats | undefined;
  const onChange = (): void => heartbeats?.beat();
  const shared = { address, port: settings.port };
  const modules = new Modules({ folder, deadlines: settings, shared, log, signal: life.signal, onChange });
  const baseMetadata = { identity: settings.identity ?? "", name, version, clusterName };
  const startId = randomUUID();
  const commands = createCommandServer(settings.token, startId, baseMetadata, modules);
  const mayCall = limitPerCaller(settings.requestsPerSecond);
  const web = createServer(webLimits, (request, response) => {
    if (mayCall(request.socket.remoteAddress)) modules.serve(request, response);
    else
      response.writeHead(429, { "retry-after": "1", connection: "close" }).end("too many requests from this address\n");
  });
  web.maxConnections = mostWebConnections;

  async function stop(): Promise<void> {
    life.abort(new Error("the base is stopping"));
    await heartbeats?.stop();
    await modules.close();
    await Promise.all([close(web), close(commands)]);
    await removeTree(folder);
  }

  try {
    shared.port = await listen(web, address, settings.port).catch(adviseOn("port", "--port"));
    const commandPort = await listen(commands, address, settings.commandPort).catch(
      adviseOn("commandPort", "--command-port"),
    );
    for (const server of [web, commands])
      server.on("error", (error) => log.warn({ error }, "cannot take a connection"));
    baseMetadata.identity ||= defaultIdentity(commandPort);
    heartbeats = startHeartbeats(
      new URL(`${settings.farlet.replace(/\/+$/, "")}/heartbeat`),
      {
        baseMetadata,
        localIP: address,
        localHostName: hostname(),
        port: commandPort,
        runtime: "nodejs",
        startId,
        tls: true,
      },
      settings.heartbeatMs,
      log,
    );
    let stopped: Promise<void> | undefined;
    const url = `http://${hostAndPort(address, shared.port)}`;
    return { identity: baseMetadata.identity, url, commandPort, stop: () => (stopped ??= stop()) };
  } catch (error) {
    await stop();
    throw error;
  }
}
