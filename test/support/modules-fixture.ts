import { afterAll, beforeAll } from "vitest";
import * as resources from "../../src/kube/resources.ts";
import type { Container } from "../../src/kube/types.ts";
import { cluster, uniqueName } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { FarletProcess } from "./farlet.ts";
import { JavaBase, type BaseSettings } from "./java-base.ts";
import { startMosquitto } from "./mosquitto.ts";
import { workspace, type Workspace } from "./pods.ts";
import { freePort } from "./ports.ts";

export const tolerations = ["virtual-node", "node-env"].map((key) => ({
  key: `schedule.koupleless.io/${key}`,
  operator: "Exists",
}));

export function jar(name: string, version: string, image = `https://example.test/${name}-${version}.jar`): Container {
  return { name, image, env: [{ name: "BIZ_VERSION", value: version }] };
}

/** One farlet with both tunnels, a real Mosquitto, and a namespace. */
export function useModules({ http, ...options }: { http?: object; [key: string]: unknown } = {}) {
  const env = uniqueName("env");
  const bases: JavaBase[] = [];
  const fixture = {
    env,
    urls: { mqtt: "", http: "" },
    broker: undefined as unknown as Awaited<ReturnType<typeof startMosquitto>>,
    farlet: undefined as unknown as FarletProcess,
    pods: undefined as unknown as Workspace,
    getNode: (name: string) => fixture.pods.client.find(resources.nodes, { name }),
    /** Resolves once its Node is there. It beats once: only its answers keep it alive. */
    async base(tunnel: "mqtt" | "http", settings: Partial<BaseSettings> = {}) {
      const base = new JavaBase({ identity: uniqueName("10.0.0"), env, url: fixture.urls[tunnel], ...settings });
      bases.push(await base.start());
      await eventually(() => fixture.getNode(base.node)).toBeDefined();
      return base;
    },
    /** Gives the pod's name. */
    async run({ node }: { node: string }, ...containers: Container[]) {
      const spec = { nodeName: node, nodeSelector: {}, tolerations, containers, automountServiceAccountToken: false };
      return (await fixture.pods.client.create(resources.pods, fixture.pods.manifest(uniqueName("p"), spec))).metadata
        .name;
    },
  };
  beforeAll(async () => {
    fixture.broker = await startMosquitto();
    const listen = `127.0.0.1:${await freePort()}`;
    fixture.urls = { mqtt: fixture.broker.url, http: `http://${listen}` };
    const tunnels = { mqtt: { url: fixture.broker.url }, http: { listen, ...http } };
    const provider = { type: "modules", node: env, env, ...tunnels, pollInterval: "500ms", ...options };
    fixture.farlet = new FarletProcess(cluster, { providers: [provider] });
    [fixture.pods] = await Promise.all([workspace(cluster, ""), fixture.farlet.start()]);
  });
  afterAll(async () => {
    await Promise.all([fixture.farlet.kill(), ...bases.map((base) => base.stop())]);
    await fixture.broker.stop();
    fixture.pods.close();
  });
  return fixture;
}
