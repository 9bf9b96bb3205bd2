import { runFolder } from "../../gateway/link.ts";
import type { GatewayRanges } from "../../gateway/options.ts";
import { gatewayRights } from "../../gateway/rights.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { rolesFor } from "../../kube/client/rights.ts";
import { podGateways, virtualKubeletLabel } from "../../pods/protocol/gateway.ts";
import { tunDevice } from "../../pods/supervisor/network/wireguard.ts";
import { relayObjects } from "./relay.ts";

/** A cluster has one, which serves every farlet in it. */
const gatewayName = "farlet-gateway";

type Settings = GatewayRanges & { namespace: string; image: string };

const matchExpressions = [
  { key: providerLabel, operator: "DoesNotExist" },
  { key: virtualKubeletLabel.key, operator: "NotIn", values: [virtualKubeletLabel.value] },
  { key: "kubernetes.io/os", operator: "In", values: ["linux"] },
];
const onRealNodes = {
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } },
};

export function rangesFlag(key: string, ranges: readonly string[]): string[] {
  return ranges.length > 0 ? [`--${key}=${ranges.join(",")}`] : [];
}

interface GatewaySet {
  /** Also of its service account. */
  name: string;
  namespace: string;
  image: string;
  /** They may use `$(POD)`. */
  flags: string[];
  /** It listens there, on each node. */
  udpPort?: number;
}

export function gatewayDaemonSet({ name, namespace, image, flags, udpPort }: GatewaySet): KubeObject {
  const labels = { "app.kubernetes.io/name": name };
  const field = (variable: string, fieldPath: string): object => ({
    name: variable,
    valueFrom: { fieldRef: { fieldPath } },
  });
  const container = {
    name: "gateway",
    image,
    args: ["gateway", "--node=$(NODE)", ...flags],
    env: [field("NODE", "spec.nodeName"), ...(udpPort ? [field("POD", "metadata.name")] : [])],
    ...(udpPort && {
      ports: [{ containerPort: udpPort, hostPort: udpPort, protocol: "UDP" }],
      terminationMessagePolicy: "FallbackToLogsOnError",
    }),
    resources: { requests: { cpu: "50m", memory: "128Mi" } },
    securityContext: {
      // A container's other users get no capability.
      runAsUser: 0,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"], add: ["NET_ADMIN"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
    volumeMounts: [
      { name: "tun", mountPath: tunDevice },
      { name: "run", mountPath: runFolder },
    ],
  };
  const pod = {
    serviceAccountName: name,
    hostNetwork: true,
    priorityClassName: "system-node-critical",
    affinity: onRealNodes,
    tolerations: [{ operator: "Exists" }],
    containers: [container],
    volumes: [
      { name: "tun", hostPath: { path: tunDevice, type: "CharDevice" } },
      { name: "run", emptyDir: { medium: "Memory" } },
    ],
  };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };
  const set = { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { namespace, name, labels }, spec };
  return set;
}

/** Whoever is root on one node has its gateway's token, and must not speak for other nodes or ranges with it. */
function policyObjects({ namespace, podRanges }: Settings): object[] {
  const apiVersion = "admissionregistration.k8s.io/v1";
  const rule = {
    apiGroups: [podGateways.definition.spec.group],
    apiVersions: ["*"],
    resources: [podGateways.plural],
    operations: ["CREATE", "UPDATE"],
  };
  const user = `system:serviceaccount:${namespace}:${gatewayName}`;
  const spec = {
    matchConstraints: { resourceRules: [rule] },
    matchConditions: [{ name: "gateway", expression: `request.userInfo.username == '${user}'` }],
    validations: [
      {
        expression:
          "request.userInfo.extra[?'authentication.kubernetes.io/node-name'] == optional.of([object.metadata.name])",
        message: "a gateway writes only the PodGateway of its own node",
      },
      {
        expression: `object.spec.podRanges.all(range, range in '${podRanges.join(",")}'.split(','))`,
        message: "a gateway names only the --pod-ranges that it was installed with",
      },
    ],
  };
  const binding = { policyName: gatewayName, validationActions: ["Deny"] };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata: { name: gatewayName }, spec },
    { apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata: { name: gatewayName }, spec: binding },
  ];
}

/** Its pods are on their nodes' network, which the stricter levels of pod security forbid. */
export function gatewayNamespace(namespace: string): KubeObject {
  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  return { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } };
}

/** All but the namespace. The Helm chart is generated from the same. */
export function gatewayObjects(settings: Settings): object[] {
  const account = { namespace: settings.namespace, name: gatewayName };
  const flags = [...rangesFlag("pod-ranges", settings.podRanges), ...rangesFlag("hub-ranges", settings.hubRanges)];
  const rights = [...gatewayRights.always, ...(settings.podRanges.length > 0 ? gatewayRights.withPodRanges : [])];
  return [
    podGateways.definition,
    ...policyObjects(settings),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...rolesFor(rights, account, gatewayName),
    gatewayDaemonSet({ ...settings, name: gatewayName, flags }),
    ...relayObjects(settings.namespace, settings.image, onRealNodes),
  ];
}
