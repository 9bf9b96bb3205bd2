import { isNetworkSysctl } from "../../kube/api/sysctls.ts";
import type { Container, Pod, Volume } from "../../kube/api/types.ts";

export interface FeatureRule {
  /** What the feature is, as it reads after "does not support". */
  summary: string;
  /** Without it, a pod is refused where running would be wrong or unsafe, and is otherwise warned. */
  otherwise: "refuse" | "warn";
  /** A wider feature, which has this one in it. */
  partOf?: string;
  /** The path of the first field by which the pod asks for it. */
  field(pod: Pod): string | undefined;
}

type Finder = (pod: Pod) => string | undefined;

function isSet(value: unknown): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function firstSet<T extends object>(object: T, keys: readonly (keyof T & string)[]): string | undefined {
  return keys.find((key) => isSet(object[key]));
}

function inSpec(...keys: (keyof Pod["spec"])[]): Finder {
  return ({ spec }) => {
    const key = firstSet(spec, keys);
    return key && `spec.${key}`;
  };
}

function inContainer(find: (container: Container, pod: Pod) => string | false | undefined): Finder {
  return (pod) => {
    for (const list of ["initContainers", "containers", "ephemeralContainers"] as const) {
      for (const [index, container] of (pod.spec[list] ?? []).entries()) {
        const field = find(container, pod);
        if (field) return `spec.${list}[${index}].${field}`;
      }
    }
    return undefined;
  };
}

function either(first: Finder, second: Finder): Finder {
  return (pod) => first(pod) ?? second(pod);
}

function inLimits(matches: (resource: string) => boolean): Finder {
  return inContainer(({ resources }) => {
    const name = Object.keys(resources?.limits ?? {}).find(matches);
    return name && `resources.limits.${name}`;
  });
}

function isGpu(resource: string): boolean {
  return resource === "nvidia.com/gpu" || resource === "amd.com/gpu";
}

const identityKeys = ["runAsUser", "runAsGroup", "runAsNonRoot"];
const userKeys = [
  "fsGroup",
  "fsGroupChangePolicy",
  "supplementalGroups",
  "supplementalGroupsPolicy",
  "allowPrivilegeEscalation",
];
const keysOfOtherFeatures = [
  ...identityKeys,
  ...userKeys,
  "capabilities",
  "readOnlyRootFilesystem",
  "seccompProfile",
  "sysctls",
];

function inSecurityContext(matches: (key: string, value: unknown) => boolean): Finder {
  const find = (context: object = {}): string | undefined => {
    const [key] = Object.entries(context).find(([name, value]) => matches(name, value)) ?? [];
    return key && `securityContext.${key}`;
  };
  return either(
    ({ spec }) => find(spec.securityContext)?.replace(/^/, "spec."),
    inContainer(({ securityContext }) => find(securityContext)),
  );
}

function inSysctls(ofNetwork: boolean): Finder {
  return ({ spec }) => {
    const index = spec.securityContext?.sysctls?.findIndex(({ name }) => isNetworkSysctl(name) === ofNetwork) ?? -1;
    return index >= 0 ? `spec.securityContext.sysctls[${index}]` : undefined;
  };
}

/** A volume counts only where it is mounted. */
function inMount(matches: (volume: Volume) => boolean): Finder {
  return inContainer(({ volumeMounts = [] }, { spec }) => {
    const index = volumeMounts.findIndex(({ name }) => spec.volumes?.some((v) => v.name === name && matches(v)));
    return index >= 0 && `volumeMounts[${index}]`;
  });
}

/** The API server adds this volume to every pod that does not opt out. */
function isDefaultToken(volume: Volume): boolean {
  return volume.name.startsWith("kube-api-access-") && volume.projected !== undefined;
}

const podVolumeKinds = ["emptyDir", "configMap", "secret", "downwardAPI", "projected"] as const;

function isKind(volume: Volume, kinds: readonly (keyof Volume)[]): boolean {
  return kinds.some((kind) => volume[kind] !== undefined);
}

function refuse(summary: string, field: Finder): FeatureRule {
  return { summary, otherwise: "refuse", field };
}

function warn(summary: string, field: Finder): FeatureRule {
  return { summary, otherwise: "warn", field };
}

export const features = {
  restarts: warn("restarting containers", ({ spec }) =>
    spec.restartPolicy === "Never" ? undefined : "spec.restartPolicy",
  ),
  restartRules: refuse(
    "a restart policy for one container",
    inContainer((container, { spec }) => {
      const sidecar = container.restartPolicy === "Always" && spec.initContainers?.includes(container);
      return !sidecar && firstSet(container, ["restartPolicy", "restartPolicyRules"]);
    }),
  ),
  otherRestartRules: refuse(
    "restart rules that restart more than their own container",
    inContainer(({ restartPolicyRules = [] }) => {
      const index = restartPolicyRules.findIndex(({ action }) => action !== "Restart");
      return index >= 0 && `restartPolicyRules[${index}].action`;
    }),
  ),
  initContainers: refuse("init containers and sidecars", inSpec("initContainers")),
  ephemeralContainers: warn("ephemeral containers", inSpec("ephemeralContainers")),
  probes: warn(
    "probes",
    inContainer((container) => firstSet(container, ["startupProbe", "livenessProbe", "readinessProbe"])),
  ),
  hooks: warn(
    "lifecycle hooks",
    inContainer((container) => firstSet(container, ["lifecycle"])),
  ),
  activeDeadline: warn("deadlines", inSpec("activeDeadlineSeconds")),
  terminationMessages: warn(
    "termination messages",
    inContainer(({ terminationMessagePath: path = "/dev/termination-log", terminationMessagePolicy: policy }) =>
      path === "/dev/termination-log"
        ? policy === "FallbackToLogsOnError" && "terminationMessagePolicy"
        : "terminationMessagePath",
    ),
  ),
  stdin: warn(
    "standard input and terminals for a container",
    inContainer((container) => firstSet(container, ["stdin", "tty"])),
  ),
  imagePullSecrets: warn("image pull secrets", inSpec("imagePullSecrets")),
  serviceAccountToken: warn(
    "the token that pods get unless automountServiceAccountToken is false",
    inMount(isDefaultToken),
  ),
  volumes: refuse(
    "emptyDir, configMap, secret, downwardAPI and projected volumes",
    inMount((volume) => isKind(volume, podVolumeKinds) && !isDefaultToken(volume)),
  ),
  hostPath: refuse(
    "hostPath volumes",
    inMount((volume) => isKind(volume, ["hostPath"])),
  ),
  claims: refuse(
    "persistent volume claims",
    inMount((volume) => isKind(volume, ["persistentVolumeClaim", "ephemeral"])),
  ),
  imageVolumes: {
    ...refuse(
      "image volumes",
      inMount((volume) => isKind(volume, ["image"])),
    ),
    partOf: "otherVolumes",
  },
  otherVolumes: refuse(
    "CSI, NFS and other volumes, and block devices",
    either(
      inMount(
        (volume) => !isKind(volume, [...podVolumeKinds, "hostPath", "persistentVolumeClaim", "ephemeral", "image"]),
      ),
      inContainer((container) => firstSet(container, ["volumeDevices"])),
    ),
  ),
  volumeOptions: warn(
    "mount propagation",
    inContainer(({ volumeMounts = [] }) => {
      const index = volumeMounts.findIndex(({ mountPropagation = "None" }) => mountPropagation !== "None");
      return index >= 0 && `volumeMounts[${index}].mountPropagation`;
    }),
  ),
  storageLimits: warn(
    "enforcing limits of ephemeral storage and of emptyDir volumes",
    either(
      ({ spec }) => {
        const index = spec.volumes?.findIndex(({ emptyDir }) => emptyDir?.sizeLimit) ?? -1;
        return index >= 0 ? `spec.volumes[${index}].emptyDir.sizeLimit` : undefined;
      },
      inLimits((name) => name === "ephemeral-storage"),
    ),
  ),
  cpuLimits: warn(
    "enforcing CPU limits",
    inLimits((name) => name === "cpu"),
  ),
  memoryLimits: warn(
    "enforcing memory limits",
    inLimits((name) => name === "memory"),
  ),
  gpus: warn("giving containers GPUs", inLimits(isGpu)),
  otherLimits: warn(
    "enforcing other limits, such as of huge pages or of the whole pod",
    either(
      inLimits((name) => !["cpu", "memory", "ephemeral-storage"].includes(name) && !isGpu(name)),
      ({ spec }) => (isSet(spec.resources?.limits) ? "spec.resources.limits" : undefined),
    ),
  ),
  resourceClaims: refuse("resource claims", inSpec("resourceClaims")),
  identity: warn(
    "choosing the user and group",
    inSecurityContext((key) => identityKeys.includes(key)),
  ),
  users: {
    ...warn(
      "further groups and set-user-ID programs",
      inSecurityContext((key, value) => userKeys.includes(key) && isSet(value)),
    ),
    partOf: "securityContext",
  },
  confinement: warn(
    "a read-only root, dropped capabilities and no privilege escalation",
    inSecurityContext(
      (key, value) =>
        key === "capabilities" ||
        (key === "readOnlyRootFilesystem" && value === true) ||
        (key === "allowPrivilegeEscalation" && value === false),
    ),
  ),
  seccomp: {
    ...warn(
      "seccomp profiles",
      inSecurityContext((key) => key === "seccompProfile"),
    ),
    partOf: "securityContext",
  },
  sysctls: { ...warn("sysctls that are not the network's", inSysctls(false)), partOf: "securityContext" },
  networkSysctls: { ...warn("the network's sysctls", inSysctls(true)), partOf: "securityContext" },
  securityContext: warn(
    "privileges, added capabilities, AppArmor and SELinux",
    either(
      inSecurityContext((key, value) => isSet(value) && !keysOfOtherFeatures.includes(key)),
      inContainer(
        ({ securityContext }) => isSet(securityContext?.capabilities?.add) && "securityContext.capabilities.add",
      ),
    ),
  ),
  sandboxes: refuse(
    "runtime classes and user namespaces",
    either(inSpec("runtimeClassName"), ({ spec }) => (spec.hostUsers === false ? "spec.hostUsers" : undefined)),
  ),
  hostNetwork: refuse("the host's network", inSpec("hostNetwork")),
  hostNamespaces: refuse("the host's process and IPC namespaces", inSpec("hostPID", "hostIPC")),
  shareProcessNamespace: warn("a process namespace that containers share", inSpec("shareProcessNamespace")),
  debugTarget: warn(
    "an ephemeral container that sees another's processes",
    inContainer((container) => firstSet(container, ["targetContainerName"])),
  ),
  hostPorts: warn(
    "mapping a host port to another port",
    inContainer(({ ports = [] }) => {
      const index = ports.findIndex(({ hostPort, containerPort }) => hostPort && hostPort !== containerPort);
      return index >= 0 && `ports[${index}].hostPort`;
    }),
  ),
  hostname: warn(
    "host names and host aliases",
    inSpec("hostname", "hostnameOverride", "subdomain", "setHostnameAsFQDN", "hostAliases"),
  ),
  dnsConfig: warn("DNS settings", inSpec("dnsConfig")),
} satisfies Record<string, FeatureRule>;

export type Feature = keyof typeof features;

/** Whether a feature is in the list, by itself or as part of another. */
export function isAmong(list: readonly Feature[], feature: Feature): boolean {
  const { partOf }: FeatureRule = features[feature];
  return list.some((other) => other === feature || other === partOf);
}

/** For a backend that passes pods on to a real kubelet. */
export function featuresBut(...lacking: Feature[]): Feature[] {
  return (Object.keys(features) as Feature[]).filter((feature) => !isAmong(lacking, feature));
}
