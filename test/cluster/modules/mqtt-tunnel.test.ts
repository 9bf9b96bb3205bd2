import { expect, onTestFinished, test } from "vitest";
import { mqttTunnel } from "../../../src/providers/modules/mqtt-tunnel.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";
import { startMosquitto } from "../../support/mosquitto.ts";

// A base is asked again only when the last question has been sent, so one that hangs would end its polls for good.
test("a send ends even if the broker dies before the socket has taken it all", async () => {
  const broker = await startMosquitto();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const sender = await mqttTunnel({ url: broker.url }, "", 1).start({ env: "e", log, signal: stop.signal });
  const stopped = broker.stop();
  const command = { name: "installBiz", body: { bizUrl: "x".repeat(2 ** 24) } };
  let hasEnded = false;
  const ended = () => (hasEnded = true);
  sender.send({ baseMetadata: { identity: "base" } }, command, stop.signal).then(ended, ended);
  await stopped;
  await expect.poll(() => hasEnded, { timeout: 20_000 }).toBe(true);
});
