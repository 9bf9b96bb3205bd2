import { rolesFor } from "../../kube/client/rights.ts";
import { relayName as name, relayPort } from "../../relay/protocol.ts";
import { relayRights } from "../../relay/relay.ts";
import { podTemplate } from "./deployment.ts";

/** Nobody's logs work while it waits on a node that has gone. */
const tolerationSeconds = 30;

/**
 * It is on its node's network, since every API server can dial a node, and a pod's address may pass to anybody's pod.
 * The Service lets RBAC name it. The right to forward a port of its pod would open all of its node's loopback.
 */
export function relayObjects(namespace: string, image: string, affinity: object): object[] {
  const labels = { "app.kubernetes.io/name": name };
  const metadata = { namespace, name, labels };
  const container = {
    name: "relay",
    image,
    args: ["relay", "--address=$(ADDRESS)"],
    env: [{ name: "ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } }],
    ports: [{ containerPort: relayPort }],
    readinessProbe: { tcpSocket: { port: relayPort }, periodSeconds: 2 },
    resources: { requests: { cpu: "50m", memory: "96Mi" } },
    securityContext: podTemplate.container.securityContext,
  };
  const pod = {
    serviceAccountName: name,
    hostNetwork: true,
    affinity,
    tolerations: ["not-ready", "unreachable"].map((state) => ({
      key: `node.kubernetes.io/${state}`,
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds,
    })),
    securityContext: podTemplate.pod.securityContext,
    containers: [container],
  };
  // A cluster's only node has no room for a second pod with its port, and `Recreate` waits for one on a dead node.
  const strategy = { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } };
  const spec = { strategy, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };
  const service = { clusterIP: "None", selector: labels, ports: [{ port: relayPort }] };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name } },
    ...rolesFor(relayRights, { namespace, name }, name),
    { apiVersion: "v1", kind: "Service", metadata, spec: service },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec },
  ];
}
