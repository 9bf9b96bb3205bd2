import * as resources from "../../src/kube/api/resources.ts";
import type { KubeObject } from "../../src/kube/api/types.ts";
import { kubeconfigFor } from "./account.ts";
import { cluster, uniqueName, type Cluster } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { applyManifests, FarletProcess } from "./farlet.ts";
import { clientOf, condition, workspace } from "./pods.ts";

export type Peering = Awaited<ReturnType<typeof peer>>;

/**
 * A farlet that shows `remote` as a node, with the rights of `farlet manifests` on both sides.
 * `options` may be made from the name of the namespace at home. `config` has the top-level keys.
 */
export async function peer(
  remote: Cluster,
  options: object | ((namespace: string) => Promise<object>) = {},
  home = cluster,
  config: object = {},
) {
  const node = uniqueName("west");
  const [pods, client] = await Promise.all([workspace(home, node), clientOf(remote)]);
  const entry = {
    type: "cluster",
    node,
    kubeconfig: "unset",
    remoteTolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }],
    ...(typeof options === "function" ? await options(pods.namespace) : options),
  };
  const farlet = new FarletProcess(home, { ...config, providers: [entry] });
  await applyManifests(remote, "-c", farlet.file, "--remote");
  entry.kubeconfig = await kubeconfigFor(remote, "farlet-system", `farlet-${node}`);
  const configure = (more: object = {}) => farlet.configure(home, { ...config, providers: [{ ...entry, ...more }] });
  configure();
  await farlet.start();

  const getNode = () => pods.client.find(resources.nodes, { name: node });
  let namespace: string | undefined;
  /** The remote namespace, once a pod has been sent. */
  async function there() {
    const look = async () => {
      const { items } = await client.list(resources.pods, { labelSelector: "cluster.farlet.io/origin" });
      const own = items.find(
        ({ metadata }) => metadata.annotations?.["cluster.farlet.io/namespace"] === pods.namespace,
      );
      return (namespace = own?.metadata.namespace);
    };
    if (!namespace) await eventually(look).toBeDefined();
    return namespace!;
  }
  return {
    node,
    farlet,
    /** The farlet's own, for the remote cluster. */
    kubeconfig: entry.kubeconfig,
    configure,
    pods,
    /** An administrator's, for the remote cluster. */
    client,
    there,
    getNode,
    readiness: async () => condition(await getNode(), "Ready"),
    find: async <T extends KubeObject>(resource: resources.Resource<T>, name: string) =>
      client.find(resource, { namespace: await there(), name }),
    kubectl: async (args: string[], input?: string) => remote.kubectl(["-n", await there(), ...args], { input }),
    async stop(this: void) {
      await farlet.kill();
      client.close();
      pods.close();
    },
  };
}
