// Modules on a real Koupleless base, built from Maven packages. KOUPLELESS_VERSION names its runtime, 2.1.6 by default.
// That one has no heartbeats and no MQTT package, so the test announces it, over HTTP. From 2.1.8 on a base announces
// itself, and both tunnels are tried.

import { cpSync, createReadStream } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, test, type TestContext } from "vitest";
import { runProgram } from "../../src/dev/run-program.ts";
import { spawnGuarded } from "../../src/host/guarded-process.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { temporaryDir, uniqueName } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { missingProgram, needs } from "../support/interop.ts";
import { jar, tolerations, useModules } from "../support/modules-fixture.ts";
import { firstContainer } from "../support/pods.ts";
import { freePort, listenOnAnyPort } from "../support/ports.ts";

const runtime = process.env.KOUPLELESS_VERSION ?? "2.1.6";
const announcesItself = runtime.localeCompare("2.1.8", "en", { numeric: true }) >= 0;
const missing = missingProgram("javac") ?? missingProgram("mvn");
const modules = useModules({ unreachableAfter: "2m", deadAfter: "3m" });
const project = temporaryDir();
const files = createServer(({ url = "" }, response) =>
  createReadStream(join(project, "module", "target", basename(url)))
    .on("error", () => response.writeHead(404).end())
    .pipe(response),
);
let filesPort: number;

const imageOf = (version: string) => `http://127.0.0.1:${filesPort}/orders-${version}-ark-biz.jar`;
const orders = (version: string, image = imageOf(version)) => jar("orders", version, image);

beforeAll(async () => {
  if (missing) return;
  cpSync(join(import.meta.dirname, "java-base"), project, { recursive: true });
  const flags = ["-B", "-q", "-gs", join(project, "settings.xml"), `-Druntime.version=${runtime}`];
  await runProgram("mvn", [...flags, ...(announcesItself ? ["-Pmqtt"] : []), "-f", project, "package"], {
    env: { ...process.env, MAVEN_OPTS: `-XX:TieredStopAtLevel=1 ${process.env.MAVEN_OPTS ?? ""}` },
    timeoutMs: 590_000,
    signal: undefined,
  });
  filesPort = await listenOnAnyPort(files);
});
afterAll(() => void files.close());

function tunnelSettings(tunnel: string) {
  if (tunnel === "http") return { "http.heartbeat.endpoint": modules.urls.http };
  return {
    "custom.tunnel.classname": "com.alipay.sofa.koupleless.arklet.tunnel.mqtt.MqttTunnel",
    "mqtt.enable": true,
    "mqtt.broker": "127.0.0.1",
    "mqtt.port": modules.broker.port,
    "mqtt.username": "shop",
    "mqtt.password": "shop",
    "mqtt.client.prefix": "shop",
  };
}

async function startBase(tunnel: string, { onTestFinished, onTestFailed }: TestContext) {
  const [identity, port, dir] = [uniqueName("shop"), await freePort(), temporaryDir()];
  const arklet = { "http.port": port, "custom.base.metadata.classname": "shop.Metadata", ...tunnelSettings(tunnel) };
  const args = [
    ...Object.entries(arklet).map(([key, value]) => `-Dkoupleless.arklet.${key}=${value}`),
    `-Dshop.identity=${identity}`,
    `-Dshop.env=${modules.env}`,
    `-Duser.home=${dir}`,
    `-Djava.io.tmpdir=${dir}`,
    "-Dsofa.ark.telnet.server.enable=false",
    "-XX:MaxMetaspaceSize=256m",
    "-XX:TieredStopAtLevel=1",
    // Shop.java needs these two to keep the arklet on loopback.
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.net=ALL-UNNAMED",
  ];
  const java = spawnGuarded("java", [...args, "-jar", join(project, "base", "target", "base.jar")], {
    env: process.env,
    output: "pipe",
    cwd: dir,
  });
  let log = "";
  for (const stream of [java.stdout!, java.stderr!]) stream.on("data", (chunk) => (log += chunk));
  onTestFailed(() => console.error(log.replaceAll(/^\tat .*\n/gm, "").slice(-20_000)));
  onTestFinished(async () => {
    java.kill("SIGKILL");
    await java.ended;
  });
  await eventually(() => log.includes("Started Shop")).toBe(true);
  if (!announcesItself) {
    const baseMetadata = { identity, name: "shop", version: "1.0.0", clusterName: identity };
    const heartbeat = { baseMetadata, localIP: "127.0.0.1", localHostName: "localhost", port, state: "activated" };
    await fetch(`${modules.urls.http}/heartbeat`, { method: "POST", body: JSON.stringify(heartbeat) });
  }

  return {
    node: `vnode.${identity}.${modules.env}`,
    clusterName: identity,
    /** What the module's own code has said since the last call. */
    said() {
      const lines = Array.from(log.matchAll(/^orders: (.*)\n/gm), ([, line]) => line);
      log = log.replaceAll(/^orders: (?=.*\n)/gm, "(read) ");
      return lines;
    },
    /** As the arklet tells it, whatever the tunnel. */
    async states() {
      const reply = await fetch(`http://127.0.0.1:${port}/queryAllBiz`, { method: "POST", body: "{}" });
      const { data } = (await reply.json()) as { data: { bizVersion: string; bizState: string }[] };
      return data.map(({ bizVersion, bizState }) => `${bizVersion} ${bizState}`);
    },
  };
}

test.concurrent.for(announcesItself ? ["http", "mqtt"] : ["http"])(
  `over %s, a base of runtime ${runtime} installs, rolls, swaps and removes a module`,
  async (tunnel, context) => {
    needs(context, missing);
    const { pods } = modules;
    const base = await startBase(tunnel, context);
    await eventually(async () => (await modules.getNode(base.node))?.status?.capacity?.memory).toBe("256Mi");

    const name = uniqueName("orders");
    const nodeSelector = { "base.koupleless.io/cluster-name": base.clusterName };
    const rollout = () => pods.kubectl(["rollout", "status", `deployment/${name}`, "--timeout=90s"]);
    await pods.client.create(resources.deployments, {
      metadata: { namespace: pods.namespace, name },
      spec: {
        selector: { matchLabels: { name } },
        template: { metadata: { labels: { name } }, spec: { nodeSelector, tolerations, containers: [orders("1.0")] } },
      },
    });
    await rollout();
    expect(await base.states()).toEqual(["1.0 activated"]);
    expect(base.said()).toEqual(["start 1.0"]);

    const patch = { spec: { template: { spec: { containers: [orders("2.0")] } } } };
    await pods.kubectl(["patch", "deployment", name, "-p", JSON.stringify(patch)]);
    await rollout();
    const podNames = async () =>
      (await pods.client.list(resources.pods, { namespace: pods.namespace, labelSelector: `name=${name}` })).items.map(
        ({ metadata }) => metadata.name,
      );
    await eventually(podNames).toHaveLength(1);
    expect(await base.states()).toEqual(["2.0 activated"]);
    expect(base.said()).toEqual(["stop 1.0", "start 2.0"]);

    const [pod] = await podNames();
    const before = firstContainer(await pods.ready(pod))!;
    expect(before).toMatchObject({ restartCount: 0, state: { running: { startedAt: expect.any(String) } } });
    await pods.kubectl(["set", "image", `pod/${pod}`, `orders=${imageOf("1.0")}`]);
    const swapped = firstContainer(
      await pods.until(pod, (now) => firstContainer(now)?.image === imageOf("1.0") && firstContainer(now)?.ready),
    )!;
    expect(swapped).toMatchObject({ restartCount: 1, containerID: "module://orders:1.0" });
    expect(swapped.imageID).not.toBe(before.imageID);
    expect(await base.states()).toEqual(["1.0 activated"]);
    expect(base.said()).toEqual(["stop 2.0", "start 1.0"]);

    await pods.kubectl(["delete", "deployment", name]);
    await pods.gone(pod);
    expect(await base.states()).toEqual([]);
    expect(base.said()).toEqual(["stop 1.0"]);

    for (const [container, reason, cause] of [
      [orders("broken"), "InstallFailed", /^java.lang.IllegalStateException: no database/],
      [orders("3.0"), "InstallFailed", `FileNotFoundException: ${imageOf("3.0")}`],
      [orders("1.0", imageOf("2.0")), "ManifestMismatch", "holds the module orders:2.0"],
    ] as const) {
      const failing = await modules.run(base, container);
      const failed = await pods.until(failing, (now) => firstContainer(now)?.state?.waiting?.reason === reason);
      expect(firstContainer(failed)?.state?.waiting?.message).toMatch(cause);
      await pods.kubectl(["delete", "pod", failing]);
    }
    await eventually(() => base.states()).toEqual([]);
  },
);
