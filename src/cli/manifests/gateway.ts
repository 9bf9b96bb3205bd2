import { runFolder } from "../../gateway/link.ts";
import type { GatewayRanges } from "../../gateway/options.ts";
import { gatewayRights } from "../../gateway/rights.ts";
import { providerLabel } from "../../kube/api/nodes.ts";
import { rolesFor } from "../../kube/client/rights.ts";
import { podGateways, virtualKubeletLabel } from "../../pods/protocol/gateway.ts";
import { tunDevice } from "../../pods/supervisor/network/wireguard.ts";
import { relayObjects } from "./relay.ts";

/** A cluster has one, which serves every farlet in it. */
const name = "farlet-gateway";

type Settings = GatewayRanges & { namespace: string; image: string };

const matchExpressions = [
  { key: providerLabel, operator: "DoesNotExist" },
  { key: virtualKubeletLabel.key, operator: "NotIn", values: [virtualKubeletLabel.value] },
  { key: "kubernetes.io/os", operator: "In", values: ["linux"] },
];
const onRealNodes = {
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } },
};

function daemonSet({ namespace, image, podRanges, hubRanges }: Settings): object {
  const labels = { "app.kubernetes.io/name": name };
  const flag = (key: string, ranges: string[]): string[] => (ranges.length > 0 ? [`--${key}=${ranges.join(",")}`] : []);
  const container = {
    name: "gateway",
    image,
    args: ["gateway", "--node=$(NODE)", ...flag("pod-ranges", podRanges), ...flag("hub-ranges", hubRanges)],
    env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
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
  return { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { namespace, name, labels }, spec };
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
  const user = `system:serviceaccount:${namespace}:${name}`;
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
  const binding = { policyName: name, validationActions: ["Deny"] };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata: { name }, spec },
    { apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata: { name }, spec: binding },
  ];
}

/** Its pods are on their nodes' network, which the stricter levels of pod security forbid. */
export function gatewayNamespace(namespace: string): object {
  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  return { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } };
}

/** All but the namespace. The Helm chart is generated from the same. */
export function gatewayObjects(settings: Settings): object[] {
  const account = { namespace: settings.namespace, name };
  const rights = [...gatewayRights.always, ...(settings.podRanges.length > 0 ? gatewayRights.withPodRanges : [])];
  return [
    podGateways.definition,
    ...policyObjects(settings),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...rolesFor(rights, account, name),
    daemonSet(settings),
    ...relayObjects(settings.namespace, settings.image, onRealNodes),
  ];
}
