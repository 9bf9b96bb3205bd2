import { afterAll, beforeAll } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container } from "../../src/kube/api/types.ts";
import { cluster, uniqueName } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { FarletProcess } from "./farlet.ts";
import { JavaBase, type BaseSettings } from "./java-base.ts";
import { startMosquitto } from "./mosquitto.ts";
import { firstContainer, workspace, type Workspace } from "./pods.ts";
import { freePort } from "./ports.ts";

export const tolerations = ["virtual-node", "node-env"].map((key) => ({
  key: `schedule.koupleless.io/${key}`,
  operator: "Exists",
}));

export function jar(name: string, version: string, image = `https://example.test/${name}-${version}.jar`): Container {
  return { name, image, env: [{ name: "BIZ_VERSION", value: version }] };
}

/** Waits until the pod's first container waits for this reason. */
export async function waitingFor(pods: Workspace, name: string, reason: string) {
  const pod = await pods.until(name, (now) => firstContainer(now)?.state?.waiting?.reason === reason);
  return firstContainer(pod)!.state!.waiting!;
}

/** `REASON: MESSAGE` of each of the pod's events. */
export async function eventsOf(pods: Workspace, name: string) {
  return (await pods.events(name)).map(({ reason, message }) => `${reason}: ${message}`).join("\n");
}

/** Waits until farlet has asked the base for its modules this many times more. */
export async function polls(base: JavaBase, count: number) {
  const before = base.lists;
  await eventually(() => base.lists).toBeGreaterThan(before + count);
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
    /** A second namespace. */
    others: undefined as unknown as Workspace,
    getNode: (name: string) => fixture.pods.client.find(resources.nodes, { name }),
    /** Resolves once its Node is there. It beats once: only its answers keep it alive. */
    async base(tunnel: "mqtt" | "http", settings: Partial<BaseSettings> = {}) {
      const base = new JavaBase({ identity: uniqueName("10.0.0"), env, url: fixture.urls[tunnel], ...settings });
      bases.push(await base.start());
      await eventually(() => fixture.getNode(base.node)).toBeDefined();
      return base;
    },
    /** Gives the pod's name. */
    run: (base: { node: string }, ...containers: Container[]): Promise<string> =>
      fixture.runIn(fixture.pods, base, ...containers),
    async runIn(pods: Workspace, { node }: { node: string }, ...containers: Container[]) {
      const spec = { nodeName: node, nodeSelector: {}, tolerations, containers, automountServiceAccountToken: false };
      return (await pods.client.create(resources.pods, pods.manifest(uniqueName("p"), spec))).metadata.name;
    },
  };
  beforeAll(async () => {
    fixture.broker = await startMosquitto();
    const listen = `127.0.0.1:${await freePort()}`;
    fixture.urls = { mqtt: fixture.broker.url, http: `http://${listen}` };
    const tunnels = { mqtt: { url: fixture.broker.url }, http: { listen, ...http } };
    const provider = { type: "modules", node: env, env, ...tunnels, pollInterval: "500ms", ...options };
    fixture.farlet = new FarletProcess(cluster, { providers: [provider] });
    [fixture.pods, fixture.others] = await Promise.all([
      workspace(cluster, ""),
      workspace(cluster, ""),
      fixture.farlet.start(),
    ]);
  });
  afterAll(async () => {
    await Promise.all([fixture.farlet.kill(), ...bases.map((base) => base.stop())]);
    await fixture.broker.stop();
    fixture.pods.close();
    fixture.others.close();
  });
  return fixture;
}
