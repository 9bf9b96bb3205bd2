import { execFile } from "node:child_process";
import { promisify } from "node:util";
import * as resources from "../../src/kube/resources.ts";
import type { KubeObject } from "../../src/kube/types.ts";
import { cluster, uniqueName, type Cluster } from "./cluster.ts";
import { documentedAccount, kubeconfigFor } from "./documented-account.ts";
import { eventually } from "./eventually.ts";
import { farletCommand, FarletProcess } from "./farlet.ts";
import { clientOf, condition, workspace } from "./pods.ts";

async function applyManifests(target: Cluster, ...args: string[]) {
  const { stdout } = await promisify(execFile)(process.execPath, [farletCommand, "manifests", ...args]);
  await target.kubectl(["apply", "--server-side", "-f", "-"], { input: stdout });
}

const accounts = new Map<Cluster, Promise<string>>();

function homeAccount(home: Cluster) {
  if (!accounts.has(home))
    accounts.set(
      home,
      applyManifests(home, "--crds").then(() => documentedAccount(home)),
    );
  return accounts.get(home)!;
}

export type Peering = Awaited<ReturnType<typeof peer>>;

/**
 * A farlet that shows `remote` as a node, with the documented rights at home and those of `farlet manifests` there.
 * `options` may be made from the name of the namespace at home.
 */
export async function peer(
  remote: Cluster,
  options: object | ((namespace: string) => Promise<object>) = {},
  home = cluster,
) {
  const node = uniqueName("west");
  const [pods, client, kubeconfig] = await Promise.all([workspace(home, node), clientOf(remote), homeAccount(home)]);
  const entry = {
    type: "cluster",
    node,
    kubeconfig: "unset",
    remoteTolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }],
    ...(typeof options === "function" ? await options(pods.namespace) : options),
  };
  const farlet = new FarletProcess(home, { kubeconfig, providers: [entry] });
  await applyManifests(remote, "-c", farlet.file, "--remote");
  entry.kubeconfig = await kubeconfigFor(remote, "farlet-system", `farlet-${node}`);
  const configure = (more: object = {}) => farlet.configure(home, { kubeconfig, providers: [{ ...entry, ...more }] });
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
