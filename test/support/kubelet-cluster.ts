// A cluster as an application expects one: real kubelets whose pods reach each other, Services, DNS and claims.
// Nothing enforces NetworkPolicies. For root only.

import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { promisify } from "node:util";
import { vi } from "vitest";
import { serviceRange } from "../../src/dev/control-plane/credentials.ts";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { ownCluster } from "./cluster.ts";
import type { Registry } from "./images.ts";
import { apiPortOnNode, startKubelet } from "./kubelet.ts";

export { podRange } from "./kubelet-config.ts";

export type KubeletCluster = Awaited<ReturnType<typeof startKubeletCluster>>;

type Node = Awaited<ReturnType<typeof startNode>>;

const defaultClass = {
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: { name: "standard", annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
  // Its volumes are folders of the host, so every node sees the same data.
  provisioner: "kubernetes.io/host-path",
};

/** A control plane of its own, with a kubelet, kube-proxy and CoreDNS for each name. The caller stops it. */
export async function startKubeletCluster(registry: Registry, names = ["kubelet-a", "kubelet-b"], pods = "10.88") {
  const plane = await ownCluster({ flags: { controllerManager: ["--enable-hostpath-provisioner"] } });
  const kubelets: Node[] = [];
  async function stop() {
    try {
      await Promise.all(kubelets.map((kubelet) => kubelet.stop()));
      await plane.stopComponent("controllerManager");
      const paths = await plane.kubectl(["get", "pv", "-o", "jsonpath={.items[*].spec.hostPath.path}"]);
      for (const path of paths.match(/\/tmp\/hostpath_pv\/[\w-]+/g) ?? [])
        rmSync(path, { recursive: true, force: true });
    } finally {
      await plane.stop();
    }
  }
  try {
    await plane.kubectl(["create", "-f", "-"], { input: JSON.stringify(defaultClass) });
    const starts = names.map(async (name, index) => {
      kubelets.push(await startNode({ ...plane, kubectl: plane.kubectlPath }, registry, name, `${pods}.${index}.0/24`));
    });
    // Each start has ended before a failure stops the others.
    await Promise.allSettled(starts);
    await Promise.all(starts);
    kubelets.sort((a, b) => names.indexOf(a.node) - names.indexOf(b.node));
    await connect(kubelets);
    await plane.kubectl(["create", "-f", "-"], { input: JSON.stringify(apiEndpoints(kubelets)) });
    await Promise.all(kubelets.map(servicesReady));
    return { ...plane, kubelets, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function startNode(...[plane, registry, name, podCIDR]: Required<Parameters<typeof startKubelet>>) {
  const busybox = await debianProgram(cacheDir(process.env), "busybox-static", "busybox");
  const kubelet = await startKubelet(plane, registry, name, podCIDR);
  async function run(...command: string[]) {
    const options = { env: { PATH: process.env.PATH }, timeout: 60_000 };
    return (await promisify(execFile)("nsenter", [`--target=${kubelet.holder}`, "--net", ...command], options)).stdout;
  }
  return {
    ...kubelet,
    podCIDR,
    ip: (words: string) => run("ip", ...words.split(" ")),
    /** The body of a GET from the node, on a new connection. The URL has an address: only pods resolve names. */
    get: (url: string) => run(busybox, "wget", "-qO-", url),
  };
}

/** An API server on loopback gives the Service `kubernetes` no endpoints. */
function apiEndpoints(nodes: Node[]) {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { namespace: "default", name: "relays", labels: { "kubernetes.io/service-name": "kubernetes" } },
    addressType: "IPv4",
    ports: [{ name: "https", port: apiPortOnNode }],
    endpoints: nodes.map(({ address }) => ({ addresses: [address] })),
  };
}

/** A link for each pair of nodes, named for the node at its other end. */
async function connect(nodes: Node[]) {
  for (const [index, node] of nodes.entries()) {
    for (const [earlier, other] of nodes.slice(0, index).entries()) {
      await node.ip(`link add to${earlier} up type veth peer name to${index} netns ${other.holder}`);
      await other.ip(`link set to${index} up`);
    }
  }
  for (const node of nodes) {
    // The node's own calls need a route before kube-proxy's rules see them. This one leads nowhere.
    await node.ip(`route add ${serviceRange} dev lo src ${node.address}`);
    for (const [index, other] of nodes.entries()) {
      if (other === node) continue;
      await node.ip(`route add ${other.address} dev to${index} src ${node.address}`);
      await node.ip(`route add ${other.podCIDR} via ${other.address} dev to${index} src ${node.address}`);
    }
  }
}

async function servicesReady(node: Node) {
  const checks = ["http://127.0.0.1:10256/healthz", "http://127.0.0.1:8181/ready"];
  await vi
    .waitFor(() => Promise.all(checks.map(node.get)), { timeout: 60_000, interval: 200 })
    .catch((error: Error) => {
      throw new Error(`kube-proxy or CoreDNS did not start: ${error.message}\n${node.logs()}`, { cause: error });
    });
}
