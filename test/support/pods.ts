import * as resources from "../../src/kube/api/resources.ts";
import type { Container, Pod, PodSpec } from "../../src/kube/api/types.ts";
import { KubeClient } from "../../src/kube/client/client.ts";
import { loadConnection } from "../../src/kube/client/connection/load.ts";
import { silentLogger } from "../../src/telemetry/log.ts";
import type { Cluster, KubectlOptions } from "./cluster.ts";
import { eventually } from "./eventually.ts";

export async function clientOf({ kubeconfig }: Pick<Cluster, "kubeconfig">) {
  return new KubeClient(await loadConnection({ kubeconfig }), { log: silentLogger, userAgent: "test" });
}

/** A container that runs a shell script. */
export function shell(script: string, more: Partial<Container> = {}): Container {
  return { name: "c", image: "none", command: ["sh", "-c", script], ...more };
}

export function condition(object: { status?: { conditions?: { type: string }[] } } | undefined, type: string) {
  return object?.status?.conditions?.find((candidate) => candidate.type === type) as
    | { status: string; reason?: string; message?: string; lastTransitionTime?: string; lastHeartbeatTime?: string }
    | undefined;
}

export function firstContainer(pod: Pod | undefined) {
  return pod?.status?.containerStatuses?.[0];
}

export type Workspace = Awaited<ReturnType<typeof workspace>>;

/** A namespace of its own, whose pods the real scheduler places on `node`. Polls go to the API, the rest through kubectl. */
export async function workspace(cluster: Cluster, node: string) {
  const namespace = await cluster.createNamespace("pods");
  const client = await clientOf(cluster);
  const get = (name: string) => client.find(resources.pods, { namespace, name });
  const kubectl = (args: string[], options?: KubectlOptions) => cluster.kubectl(["-n", namespace, ...args], options);

  function manifest(name: string, spec: PodSpec, metadata: object = {}) {
    const placement = {
      nodeSelector: { "kubernetes.io/hostname": node },
      tolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }],
    };
    return {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name, namespace, ...metadata },
      spec: { ...placement, ...spec },
    };
  }

  /** Waits until the pod passes `check`, and returns it as it then was. */
  async function until(name: string, check: (pod: Pod) => unknown) {
    let pod: Pod | undefined;
    const look = async () => ((pod = await get(name)) && check(pod) ? "passed" : JSON.stringify(pod?.status ?? null));
    await eventually(look).toBe("passed");
    return pod!;
  }

  return {
    namespace,
    client,
    get,
    until,
    manifest,
    kubectl,
    tryKubectl: (args: string[], options?: KubectlOptions) => cluster.tryKubectl(["-n", namespace, ...args], options),
    spawnKubectl: (args: string[], options?: KubectlOptions) =>
      cluster.spawnKubectl(["-n", namespace, ...args], options),
    async apply(name: string, spec: PodSpec, metadata?: object) {
      const input = JSON.stringify(manifest(name, spec, metadata));
      return JSON.parse(await kubectl(["apply", "-f", "-", "-o", "json"], { input })) as Pod;
    },
    ready: (name: string, status = "True") => until(name, (pod) => condition(pod, "Ready")?.status === status),
    phase: (name: string, phase: string) => until(name, (pod) => pod.status?.phase === phase),
    gone: (name: string) => eventually(() => get(name)).toBeUndefined(),
    logs: (name: string, ...args: string[]) => kubectl(["logs", name, ...args]),
    async events(name: string) {
      const { items } = await client.list(resources.events, {
        namespace,
        fieldSelector: `involvedObject.name=${name}`,
      });
      return items.filter(({ source }) => source?.component === "kubelet");
    },
    close: () => client.close(),
  };
}
