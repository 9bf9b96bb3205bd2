import type { Config } from "../../config/config.ts";
import { shortHash } from "../../data/hash.ts";
import { goJson } from "../../kube/api/go-json.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import type { ManifestsOptions } from "./grammar.ts";

const [configDir, stateDir, monitoringPort] = ["/etc/farlet", "/var/lib/farlet", 9464];
const probe = (path: string): object => ({ httpGet: { path, port: "monitoring" }, timeoutSeconds: 5 });

/** What every installation's pod has. The Helm chart is generated from the same. */
export const podTemplate = {
  config: { stateDir, monitoring: { listen: `0.0.0.0:${monitoringPort}` } },
  /** Keys that describe a host, and which a pod finds out for itself. */
  dropped: { top: ["kubeconfig", "context"], sections: ["kubelet", "admission"], keys: ["address", "listenAddress"] },
  annotations: { "prometheus.io/scrape": "true", "prometheus.io/port": `${monitoringPort}` },
  pod: {
    // farlet must not wait for a node that it serves itself.
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchExpressions: [{ key: providerLabel, operator: "DoesNotExist" }] }],
        },
      },
    },
    securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: "RuntimeDefault" } },
    terminationGracePeriodSeconds: 70,
  },
  container: {
    name: "farlet",
    args: ["run", "-c", `${configDir}/farlet.json`],
    ports: [{ name: "monitoring", containerPort: monitoringPort }],
    livenessProbe: { ...probe("/livez"), failureThreshold: 6 },
    readinessProbe: probe("/readyz"),
    resources: { requests: { cpu: "100m", memory: "192Mi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    volumeMounts: [
      { name: "config", mountPath: configDir, readOnly: true },
      { name: "state", mountPath: stateDir },
      { name: "tmp", mountPath: "/tmp" },
    ],
  },
};

function configInPod({ input }: Config): string {
  const { top, sections, keys } = podTemplate.dropped;
  const without = (map: object, dropped: string[]): Record<string, unknown> =>
    Object.fromEntries(Object.entries(map).filter(([key]) => !dropped.includes(key) && !key.startsWith("x-")));
  const config = without(input, top);
  for (const name of sections) {
    const section = config[name];
    if (section && typeof section === "object") config[name] = without(section, keys);
  }
  // In the bytes that Helm gives, so that both ways make the same checksum.
  return goJson({ ...config, ...podTemplate.config });
}

/** The files that the configuration names lie beside it, from a Secret that the operator makes. */
export function deploymentObjects(
  config: Config,
  { namespace, name, image, replicas }: Pick<ManifestsOptions, "namespace" | "name" | "image" | "replicas">,
): KubeObject[] {
  const text = configInPod(config);
  const labels = { "app.kubernetes.io/name": "farlet", "app.kubernetes.io/instance": name };
  const annotations = { ...podTemplate.annotations, "farlet.io/config-checksum": shortHash(text, 64) };
  const sources = [{ configMap: { name } }, { secret: { name: `${name}-files`, optional: true } }];
  const pod = {
    ...podTemplate.pod,
    serviceAccountName: name,
    containers: [{ ...podTemplate.container, image }],
    volumes: [
      { name: "config", projected: { sources } },
      { name: "state", emptyDir: {} },
      { name: "tmp", emptyDir: {} },
    ],
  };
  const spec = {
    replicas,
    // A lone farlet's successor may have to wait for its nodes, and would then never be ready to replace it.
    strategy: { type: replicas > 1 ? "RollingUpdate" : "Recreate" },
    selector: { matchLabels: labels },
    template: { metadata: { labels, annotations }, spec: pod },
  };
  const metadata = { namespace, name, labels };
  const objects = [
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "farlet.json": text } },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec },
  ];
  return objects;
}
