// Pods as fifty Deployments would have them: no two workloads share their variables, volumes, probes or requests.

import type { Pod } from "../../src/kube/api/types.ts";

export const namespace = "default";
const workloads = 50;

function times<T>(count: number, make: (index: number) => T) {
  return Array.from({ length: count }, (_, index) => make(index));
}

function container(app: string, name: string, seed: number, volumes: { name: string }[]) {
  const port = 8000 + seed;
  return {
    name,
    image: `registry.example/${app}/${name}:1.${seed}.${seed % 7}`,
    args: [`--listen=:${port}`, `--config=/etc/${app}/config.yaml`],
    ports: [{ name: `http-${seed}`, containerPort: port }],
    env: [
      { name: "POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      ...times(3 + (seed % 10), (index) => ({ name: `SETTING_${seed}_${index}`, value: `${app}-${name}-${index}` })),
    ],
    resources: {
      requests: { cpu: `${10 + (seed % 20)}m`, memory: `${64 + seed}Mi` },
      limits: { memory: `${128 + 2 * seed}Mi` },
    },
    volumeMounts: volumes.map((volume) => ({ name: volume.name, mountPath: `/mnt/${app}/${volume.name}` })),
    readinessProbe: { httpGet: { path: `/${app}/ready`, port }, periodSeconds: 5 + (seed % 6) },
    livenessProbe: seed % 2 ? { tcpSocket: { port }, initialDelaySeconds: seed } : undefined,
    securityContext: { runAsNonRoot: true, runAsUser: 1000 + seed, allowPrivilegeEscalation: false },
  };
}

const templates = times(workloads, (seed) => {
  const [app, hash] = [`app-${seed}`, (0x5d4f7c9b6 + 977 * seed).toString(16)];
  const volumes = [
    { name: "config", configMap: { name: `${app}-config` } },
    { name: "scratch", emptyDir: {} },
    { name: "credentials", secret: { secretName: `${app}-credentials` } },
  ].slice(0, 1 + (seed % 3));
  const uid = `00000000-0000-4000-8000-${String(seed).padStart(12, "0")}`;
  const owner = { apiVersion: "apps/v1", kind: "ReplicaSet", name: `${app}-${hash}`, uid, controller: true };
  const sidecars = seed % 4 === 0 ? [container(app, "proxy", workloads + seed, volumes.slice(0, 1))] : [];
  return {
    metadata: {
      generateName: `${owner.name}-`,
      labels: { "app.kubernetes.io/name": app, team: `team-${seed % 7}`, "pod-template-hash": hash },
      annotations: { "prometheus.io/port": String(8000 + seed) },
      ownerReferences: [owner],
    },
    spec: { containers: [container(app, "main", seed, volumes), ...sidecars], volumes },
  };
});

/** The pod of that number. Pods that follow each other on a node are of different workloads. */
export function benchPod(index: number, nodes: number) {
  const { metadata, spec } = templates[((index % nodes) + Math.floor(index / nodes)) % workloads];
  return {
    metadata: { ...metadata, namespace, name: `${metadata.generateName}${index}` },
    spec: { ...spec, nodeName: `sim-${index % nodes}` },
  } as Pod;
}

export function containersOf(pods: number, nodes: number) {
  return times(pods, (index) => benchPod(index, nodes).spec.containers.length).reduce((sum, count) => sum + count, 0);
}
