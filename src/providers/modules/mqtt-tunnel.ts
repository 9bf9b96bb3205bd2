import { randomBytes } from "node:crypto";
import type { IClientOptions } from "mqtt";
import { hostAndPort } from "../../exports/host.ts";
import {
  type BaseReport,
  messageOf,
  parseJson,
  type Tunnel,
  type TunnelHost,
  type TunnelSender,
} from "../../exports/sdk.ts";
import { startBroker } from "./embedded-broker.ts";
import { count, fields, readHealth, readHeartbeat, readList, readMetadata, readOperationReply } from "./messages.ts";
import type { ModulesOptions } from "./options.ts";
import { readSecret } from "./secret-file.ts";

const maxMessageBytes = 4 * 1024 * 1024;

const reports = new Map<string, (data: unknown, time?: number) => BaseReport | undefined>([
  ["health", readHealth],
  ["simpleBiz", readList],
  ["biz", readList],
  ["bizOperation", readOperationReply],
  // It covers only the batch, and the next list has it all.
  ["batchInstallBizResponse", () => ({ kind: "baseline" })],
]);

type Publish = (topic: string, body: unknown) => Promise<void>;

async function receive(host: TunnelHost, publish: Publish, topic: string, payload: Buffer): Promise<void> {
  const [, identity = "", , kind = ""] = topic.split("/");
  if (payload.length > maxMessageBytes) throw new Error(`it has more than ${maxMessageBytes} bytes`);
  const { publishTimestamp, data } = fields(parseJson(payload.toString()));
  if (data === undefined) throw new Error("it is no JSON object with data");
  if (kind === "queryBaseline") {
    return publish(`${identity}/base/baseline`, await host.baseline(readMetadata(data, identity)));
  }
  const heartbeat = kind === "heart" && readHeartbeat(data, identity);
  const report = reports.get(kind)?.(data, count(publishTimestamp));
  if (heartbeat) host.heartbeat({ ...heartbeat, runtime: undefined });
  else if (report) host.report(identity, report);
  else throw new Error("it lacks what its topic should carry");
}

type MqttOptions = NonNullable<ModulesOptions["mqtt"]>;

export const embeddedBroker = { host: "127.0.0.1", port: 1883 };

/** How farlet shows itself to the broker, and checks it. */
export function loginOf(options: MqttOptions, baseDir: string): IClientOptions & { password?: string } {
  const { username } = options;
  const password = readSecret(baseDir, options.passwordFile, "mqtt.passwordFile");
  return {
    ...((username ?? password) !== undefined && { username: username ?? "", password }),
    clientId: `farlet-${randomBytes(8).toString("hex")}`,
    ca: readSecret(baseDir, options.caFile, "mqtt.caFile"),
    cert: readSecret(baseDir, options.certFile, "mqtt.certFile"),
    key: readSecret(baseDir, options.keyFile, "mqtt.keyFile"),
    rejectUnauthorized: true,
  };
}

export function mqttTunnel(options: MqttOptions, baseDir: string, maxBases: number): Tunnel {
  const { listen = embeddedBroker, username } = options;

  async function start(host: TunnelHost): Promise<TunnelSender> {
    const { env, log, signal } = host;
    const login = loginOf(options, baseDir);
    const { password } = login;
    if (!options.url) {
      await startBroker({ ...listen, username, password, maxMessageBytes, maxConnections: 2 * maxBases + 16 }, signal);
    }
    const own = { "0.0.0.0": "127.0.0.1", "::": "::1" }[listen.host] ?? listen.host;
    const { connect } = (await import("mqtt")).default;
    const client = connect(options.url ?? `mqtt://${hostAndPort(own, listen.port)}`, {
      ...login,
      keepalive: 10,
      reconnectPeriod: 1000,
      reconnectOnConnackError: true,
      resubscribe: false,
      queueQoSZero: false,
    });
    signal.addEventListener("abort", () => client.end(true));
    if (signal.aborted) client.end(true);

    // At most once: the client would send anything else again after an outage, when it may no longer be wanted.
    const publish: Publish = (topic, body) => {
      if (!client.connected) return Promise.reject(new Error("the MQTT broker is not connected"));
      // Nothing waits for the write, since the client never calls back if the connection ends before it.
      client.publish(`koupleless_${env}/${topic}`, JSON.stringify(body), { qos: 0, retain: false });
      return Promise.resolve();
    };
    let complaint: string | undefined;
    const complain = (error: unknown): void => {
      if (complaint !== messageOf(error) && !signal.aborted)
        log.warn({ error: messageOf(error) }, "cannot use the MQTT broker; retrying");
      complaint = messageOf(error);
    };
    const topics = ["heart", "queryBaseline", ...reports.keys()].map((kind) => `koupleless_${env}/+/base/${kind}`);
    const settled = new Promise<void>((settle) => {
      client.once("close", settle).on("error", complain);
      client.on("connect", () => {
        complaint = undefined;
        (client.stream as { setNoDelay?(on: boolean): void }).setNoDelay?.(true);
        void client
          .subscribeAsync(topics, { qos: 1 })
          .catch(complain)
          .then(() => settle());
      });
    });
    client.on("message", (topic, payload, { retain }) => {
      // What a broker has kept says nothing of the present.
      if (retain) return;
      receive(host, publish, topic, payload).catch((error: unknown) =>
        log.debug({ topic, error: messageOf(error) }, "a message is ignored"),
      );
    });
    await settled;
    return {
      isConnected: () => client.connected,
      send: ({ baseMetadata }, { name, body }) =>
        publish(`${baseMetadata.identity}/${name}`, body).then(() => undefined),
    };
  }
  return { name: "mqtt", broadcasts: true, start };
}
