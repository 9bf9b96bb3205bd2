import { requireFreePort } from "../../host/free-port.ts";
import { messageOf } from "../../kube/log.ts";
import type { Check, CheckContext, Finding } from "../../provider.ts";
import { embeddedBroker, loginOf } from "./mqtt-tunnel.ts";
import type { ModulesOptions } from "./options.ts";
import { readSecret } from "./secret-file.ts";

export function modulesChecks({ options: { mqtt, http }, baseDir, isRunning }: CheckContext<ModulesOptions>): Check[] {
  async function broker({ url, listen = embeddedBroker, ...rest }: NonNullable<typeof mqtt>): Promise<Finding> {
    const login = loginOf(rest, baseDir);
    if (!url) return requireFreePort(listen, "mqtt.listen", isRunning);
    const { connectAsync } = (await import("mqtt")).default;
    const client = await connectAsync(url, { ...login, reconnectPeriod: 0, connectTimeout: 10_000 }, false).catch(
      (error: unknown) => {
        throw new Error(`${messageOf(error)}: see mqtt.url, and the login and certificates beside it`, {
          cause: error,
        });
      },
    );
    await client.endAsync(true);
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
