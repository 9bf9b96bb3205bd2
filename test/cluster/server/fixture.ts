import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { KubeletConfig } from "../../../src/config/config.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { KubeClient } from "../../../src/kube/client/client.ts";
import { loadConnection } from "../../../src/kube/client/connection/load.ts";
import { KubeletServer, type KubeletServerOptions } from "../../../src/kubelet/server/kubelet-server.ts";
import type { PodStreams, Streams } from "../../../src/sdk/provider.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { adminOf } from "../../support/kubelet-port.ts";

export const admin = await adminOf(cluster);
export const client = new KubeClient(await loadConnection({ kubeconfig: cluster.kubeconfig }), { log: silentLogger });

type ServerOptions = Partial<Omit<KubeletServerOptions, "config">> & { config?: Partial<KubeletConfig> };

export function startServer({ config, ...options }: ServerOptions = {}) {
  return KubeletServer.create({
    client,
    log: silentLogger,
    stateDir: temporaryDir(),
    address: "127.0.0.1",
    signal: new AbortController().signal,
    config: { ports: { first: 9700, last: 9999 }, ...config } as KubeletConfig,
    ...options,
  });
}

/** Serves a node that the API server does not know, for direct calls. */
export async function listen(server: KubeletServer, streams: PodStreams = {}, pods: Pod[] = []) {
  const name = uniqueName("served");
  const served = await server.listen({
    name,
    providerType: "test",
    streams,
    pods: () => pods,
    isRunning: () => true,
    pod: (namespace, pod) => pods.find(({ metadata }) => metadata.namespace === namespace && metadata.name === pod),
  });
  return { name, ...served };
}

/** A Node with one running pod, in the API and behind a kubelet port. A test may change `streams` and `pod.status`. */
export async function addNode(server: KubeletServer, namespace: string, streams: PodStreams = {}) {
  const pods: Pod[] = [];
  const node = await listen(server, streams, pods);
  await client.create(resources.nodes, {
    metadata: { name: node.name },
    spec: { unschedulable: true },
    status: {
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: node.port } },
    },
  });
  const name = uniqueName("pod");
  await client.create(resources.pods, {
    metadata: { name, namespace },
    spec: { nodeName: node.name, containers: [{ name: "main", image: "none" }], tolerations: [{ operator: "Exists" }] },
  } as Pod);
  const main = { name: "main", image: "none", imageID: "", ready: true, restartCount: 0, state: { running: {} } };
  const status = { phase: "Running", containerStatuses: [main] };
  const pod = await client.patch(
    resources.pods,
    { namespace, name },
    { status },
    { type: "merge", subresource: "status" },
  );
  pods.push(pod);
  return {
    ...node,
    pod,
    pods,
    streams,
    /** Names the pod to kubectl. */
    target: ["-n", namespace, name],
    /** Names the container to the kubelet port. */
    path: `${namespace}/${name}/main`,
    remove: async () => {
      node.close();
      await client.delete(resources.pods, { namespace, name }, { gracePeriodSeconds: 0 });
      await client.delete(resources.nodes, { name: node.name });
    },
  };
}

export const execProcess: NonNullable<PodStreams["exec"]> = async (_pod, _container, [program, ...args], streams) => {
  const child = spawn(program!, args, { signal: streams.signal, killSignal: "SIGKILL" });
  child.stdin.on("error", () => {});
  if (streams.stdin) streams.stdin.pipe(child.stdin);
  else child.stdin.end();
  if (streams.stdout) child.stdout.pipe(streams.stdout);
  if (streams.stderr) child.stderr.pipe(streams.stderr);
  const [code, signal] = await once(child, "close");
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
};

export function aborted(signal: AbortSignal) {
  return signal.aborted ? Promise.resolve() : once(signal, "abort");
}

/** For `expect.poll`: whether a count is above 0 and has stayed the same for several looks. */
export function stalled(count: () => number) {
  let last = 0;
  let looks = 0;
  return () => {
    looks = count() === last ? looks + 1 : 0;
    last = count();
    return last > 0 && looks >= 4;
  };
}

/** Makes the next exec last until its signal aborts, and gives its streams. It then claims success. */
export function nextExec(on: { streams: PodStreams }) {
  return new Promise<Streams>((resolve) => {
    on.streams.exec = async (_pod, _container, _command, streams) => {
      resolve(streams);
      await aborted(streams.signal);
      return 0;
    };
  });
}
