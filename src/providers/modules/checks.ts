import { requireFreePort } from "../../exports/host.ts";
import { type Check, type CheckContext, type Finding, messageOf, type ProbeContext } from "../../exports/sdk.ts";
import { embeddedBroker, loginOf } from "./mqtt-tunnel.ts";
import type { ModulesOptions } from "./options.ts";
import { readSecret } from "./secret-file.ts";

type Mqtt = NonNullable<ModulesOptions["mqtt"]>;

async function logIn(url: string, mqtt: Mqtt, baseDir: string): Promise<void> {
  const { connectAsync } = (await import("mqtt")).default;
  const settings = { ...loginOf(mqtt, baseDir), reconnectPeriod: 0, connectTimeout: 10_000 };
  const client = await connectAsync(url, settings, false).catch((error: unknown) => {
    throw new Error(`${messageOf(error)}: see mqtt.url, and the login and certificates beside it`, { cause: error });
  });
  await client.endAsync(true);
}

/** With an embedded broker no replica can stand in for another, so each node stays with the one that heard its base. */
export async function probeBroker({ options: { mqtt }, baseDir }: ProbeContext<ModulesOptions>): Promise<void> {
  if (mqtt?.url) await logIn(mqtt.url, mqtt, baseDir);
  else if (mqtt) throw new Error("its embedded broker does not reach the bases of other replicas: set mqtt.url");
}

export function modulesChecks({ options: { mqtt, http }, baseDir, isRunning }: CheckContext<ModulesOptions>): Check[] {
  async function broker(options: Mqtt): Promise<Finding> {
    const { url, listen = embeddedBroker } = options;
    if (!url) {
      loginOf(options, baseDir);
      return requireFreePort(listen, "mqtt.listen", isRunning);
    }
    await logIn(url, options, baseDir);
    return `${new URL(url).host} takes farlet's login`;
  }
  function tunnel({ listen, tokenFile }: NonNullable<typeof http>): Promise<Finding> {
    readSecret(baseDir, tokenFile, "http.tokenFile");
    return requireFreePort(listen, "http.listen", isRunning);
  }
  const checks = [
    mqtt && { subject: "MQTT broker", run: () => broker(mqtt) },
    http && { subject: "HTTP tunnel", run: () => tunnel(http) },
  ];
  const none = {
    subject: "tunnels",
    run: () => ({ warning: "there is none: set mqtt or http, unless the library is given one" }),
  };
  return (mqtt ?? http) ? checks.filter((check) => check !== undefined) : [none];
}
