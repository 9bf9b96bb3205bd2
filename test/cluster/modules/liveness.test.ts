// Bases that fall silent, and what the tunnels refuse.

import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { describe, expect, test, vi } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { createAuthority, issueCertificate } from "../../../src/pki/certificates.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { JavaBase } from "../../support/java-base.ts";
import { jar, useModules } from "../../support/modules-fixture.ts";
import { startMosquitto } from "../../support/mosquitto.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { freePort, listenOnAnyPort } from "../../support/ports.ts";

const modules = useModules({ unreachableAfter: "6s", deadAfter: "30s" });
const readiness = async (node: string) => condition(await modules.getNode(node), "Ready");
const post = (body: string) => fetch(`${modules.urls.http}/heartbeat`, { method: "POST", body });

describe.concurrent("bases", () => {
  test.for(["mqtt", "http"] as const)(
    "a base that is silent over %s is not Ready, and then is gone",
    async (tunnel) => {
      const [silent, answering] = [await modules.base(tunnel), await modules.base(tunnel)];
      silent.silent = true;
      await eventually(() => readiness(silent.node)).toMatchObject({ status: "False", reason: "BaseUnreachable" });
      await modules.pods.ready(await modules.run(answering, jar("a", "1")));
      await eventually(() => modules.getNode(silent.node)).toBeUndefined();
      await eventually(() =>
        modules.pods.client.find(resources.leases, { namespace: "kube-node-lease", name: silent.node }),
      ).toBeUndefined();
      expect(await modules.getNode(answering.node)).toBeDefined();
    },
  );

  test.for(["mqtt", "http"] as const)(
    "pods that came and went while a base was silent over %s are dealt with when it returns",
    async (tunnel) => {
      const base = await modules.base(tunnel);
      const old = await modules.run(base, jar("old", "1"));
      await modules.pods.ready(old);
      base.silent = true;
      const unreachable = () => eventually(() => readiness(base.node)).toMatchObject({ status: "False" });
      // Over MQTT the commands are sent and lost. Over HTTP they would wait for their answers.
      if (tunnel === "http") await unreachable();
      await modules.pods.client.delete(resources.pods, { namespace: modules.pods.namespace, name: old });
      const added = await modules.run(base, jar("added", "1"));
      await unreachable();
      expect(await modules.pods.get(old)).toBeDefined();
      base.silent = false;
      await base.beat("ACTIVATED");
      await Promise.all([modules.pods.gone(old), modules.pods.ready(added)]);
      expect(base.states()).toEqual(["added:1 ACTIVATED"]);
    },
  );

  test("an older heartbeat with an odd identity gets a node, and is called only where it came from", async ({
    onTestFinished,
  }) => {
    const called = vi.fn((_request, response) => response.end("{}"));
    const server = createServer(called);
    onTestFinished(() => void server.close());
    const networkInfo = { localIP: "127.0.0.2", localHostName: "Old Host", arkletPort: await listenOnAnyPort(server) };
    const heartbeat = {
      baseID: "Old_Base",
      state: "ACTIVATED",
      masterBizInfo: { name: "old", version: "1" },
      networkInfo,
    };
    expect(await (await post(JSON.stringify(heartbeat))).text()).toBe("SUCCESS");
    await eventually(() => called.mock.calls.length).toBeGreaterThan(0);
    const selector = `base.koupleless.io/name=old,virtual-kubelet.koupleless.io/env=${modules.env}`;
    await eventually(() => modules.pods.kubectl(["get", "nodes", "-l", selector, "-o", "name"])).toMatch(
      /vnode\.old-base-\w{10}\./,
    );
  });

  test("malformed and oversized messages do no harm", async () => {
    const base = await modules.base("mqtt");
    for (const kind of ["heart", "health", "simpleBiz", "bizOperation", "queryBaseline", "batchInstallBizResponse"]) {
      for (const data of [undefined, null, 7, [null], {}, { response: {} }]) await base.publish(kind, data);
    }
    const stranger = await connectAsync(modules.urls.mqtt);
    await stranger.publishAsync(`koupleless_${modules.env}/${base.metadata.identity}/base/heart`, "{", { qos: 1 });
    await stranger.endAsync();
    const statuses = await Promise.all(
      ["{", "{}", JSON.stringify({ padding: "x".repeat(70_000) })].map(async (body) => (await post(body)).status),
    );
    expect([...statuses, (await fetch(`${modules.urls.http}/heartbeat`)).status]).toEqual([400, 400, 413, 405]);
    await modules.pods.ready(await modules.run(base, jar("a", "1")));
  });

  test("a batch's reply with a failed item is not taken for the base's list", async () => {
    const base = await modules.base("mqtt");
    const name = await modules.run(base, jar("a", "1"));
    await modules.pods.ready(name);
    const bizUrlToResponse = { "https://example.test/b-1.jar": { code: "FAILED", message: "no database" } };
    const response = { code: "FAILED", data: { code: "FAILED", bizUrlToResponse } };
    await base.publish("batchInstallBizResponse", { command: "batchInstallBiz", response });
    await modules.pods.ready(await modules.run(base, jar("b", "1")));
    expect(firstContainer(await modules.pods.get(name))).toMatchObject({ ready: true, restartCount: 0 });
    expect(base.commands.map(({ body }) => body.bizName)).toEqual(["a", "b"]);
  });

  test("the embedded broker takes only its login, and the limits on sources and bases hold", async ({
    onTestFinished,
  }) => {
    const [env, passwordFile] = [uniqueName("env"), join(temporaryDir(), "password")];
    writeFileSync(passwordFile, "\uFEFFsecret\r\n");
    const [broker, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    const tunnels = {
      mqtt: { listen: broker, username: "u", passwordFile },
      http: { listen: http, allow: ["192.0.2.0/24"] },
    };
    const farlet = await new FarletProcess(cluster, {
      providers: [{ type: "modules", node: env, env, maxBases: 1, ...tunnels }],
    }).start();
    onTestFinished(() => farlet.dispose());
    const url = `mqtt://${broker}`;
    await expect(connectAsync(url, { username: "u", password: "guess", reconnectPeriod: 0 })).rejects.toThrow(
      "Not authorized",
    );
    expect((await fetch(`http://${http}/heartbeat`, { method: "POST", body: "{}" })).status).toBe(403);
    const [first, second] = ["a", "b"].map(
      (identity) => new JavaBase({ identity, env, url, mqtt: { username: "u", password: "secret" } }),
    );
    for (const base of [first, second]) onTestFinished(() => base.stop());
    await first.start();
    await modules.pods.ready(await modules.run(first, jar("a", "1")));
    await second.start();
    await eventually(() => farlet.log).toContain("maxBases of 1");
  });

  test("a broker's certificate is verified", async ({ onTestFinished }) => {
    const dir = temporaryDir();
    const [issuer, other] = [await createAuthority("ours"), await createAuthority("other")];
    const { cert, key } = await issueCertificate({
      issuer,
      commonName: "broker",
      usage: "server",
      hosts: ["127.0.0.1"],
    });
    for (const [name, text] of Object.entries({ cert, key, ours: issuer.cert, other: other.cert }))
      writeFileSync(join(dir, name), text);
    const broker = await startMosquitto(["allow_anonymous true", `certfile ${dir}/cert`, `keyfile ${dir}/key`]);
    onTestFinished(broker.stop);
    const url = `mqtts://127.0.0.1:${broker.port}`;
    const [trusting, wary] = ["ours", "other"].map((name) => {
      const env = uniqueName(name);
      return { type: "modules", node: env, env, mqtt: { url, caFile: join(dir, name) } };
    });
    const farlet = await new FarletProcess(cluster, { providers: [trusting, wary] }).start();
    onTestFinished(() => farlet.dispose());
    const base = await new JavaBase({ identity: "a", env: trusting.env, url, mqtt: { ca: issuer.cert } }).start();
    onTestFinished(() => base.stop());
    await eventually(() => modules.getNode(base.node)).toBeDefined();
    expect(farlet.log).toMatch(new RegExp(`${wary.node}.*certificate`));
  });
});
