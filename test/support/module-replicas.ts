import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as resources from "../../src/kube/api/resources.ts";
import { cluster, uniqueName } from "./cluster.ts";
import { FarletProcess } from "./farlet.ts";
import { JavaBase } from "./java-base.ts";
import { jar, tolerations } from "./modules-fixture.ts";
import { startMosquitto } from "./mosquitto.ts";
import { workspace } from "./pods.ts";
import { freePort } from "./ports.ts";

/** Three replicas that are not started yet, with one broker, and an address and an HTTP tunnel each. */
export async function moduleReplicas(nodeLeaseDuration: string, options: object = {}) {
  const env = uniqueName("env");
  const [broker, pods] = await Promise.all([startMosquitto(), workspace(cluster, "")]);
  const replicas = await Promise.all(
    ["127.0.0.1", "127.0.0.2", "127.0.0.3"].map(async (address) => {
      const listen = `127.0.0.1:${await freePort()}`;
      const providers = [{ type: "modules", node: env, env, mqtt: { url: broker.url }, http: { listen }, ...options }];
      const farlet = new FarletProcess(cluster, { kubelet: { address, nodeLeaseDuration }, providers });
      const identity = () => JSON.parse(readFileSync(join(farlet.stateDir, "state.json"), "utf8")).replica as string;
      return Object.assign(farlet, { address, url: `http://${listen}`, identity });
    }),
  );
  const bases: JavaBase[] = [];
  const selection = { namespace: "kube-node-lease", labelSelector: `farlet.io/entry=${env}` };
  /** By node. */
  async function holders() {
    const { items } = await pods.client.list(resources.leases, selection);
    return new Map(items.map(({ metadata, spec }) => [metadata!.name!, spec?.holderIdentity]));
  }
  return {
    env,
    broker,
    pods,
    replicas,
    bases,
    holders,
    async loads(this: void) {
      const all = [...(await holders()).values()];
      return replicas.map((replica) => all.filter((holder) => replica.child && holder === replica.identity()).length);
    },
    /** A base with one module, whose pod has the base's identity for a name. */
    async addBase(url: string) {
      const base = new JavaBase({ identity: uniqueName("b"), env, url });
      bases.push(await base.start());
      const spec = { nodeName: base.node, nodeSelector: {}, tolerations, automountServiceAccountToken: false };
      const { identity } = base.metadata;
      await pods.client.create(resources.pods, pods.manifest(identity, { ...spec, containers: [jar("a", "1")] }));
      await pods.ready(identity);
      return base;
    },
    async stop(this: void) {
      await Promise.all([...replicas.map((replica) => replica.kill()), ...bases.map((base) => base.stop())]);
      await broker.stop();
      pods.close();
    },
  };
}
