import type { Container, PodSpec } from "../../../exports/kube.ts";
import type { hostAccessKinds } from "../options.ts";

type Kind = (typeof hostAccessKinds)[number];

/** Those of the baseline Pod Security Standard, and the few more that stay within a pod, as `kubectl debug` asks for. */
const harmless = new Set(
  `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT
  NET_ADMIN NET_RAW SYS_PTRACE IPC_LOCK`.split(/\s+/),
);

/** What the baseline Pod Security Standard forbids in either kind of security context. */
function isUnconfined({
  seccompProfile,
  appArmorProfile,
  seLinuxOptions,
  windowsOptions,
}: Container["securityContext"] = {}): boolean {
  const { type = "container_t", user, role } = seLinuxOptions ?? {};
  const isRelabelled = !/^container_(init_|kvm_|engine_)?t$/.test(type) || Boolean(user ?? role);
  return (
    isRelabelled ||
    windowsOptions?.hostProcess === true ||
    [seccompProfile, appArmorProfile].some((profile) => profile?.type === "Unconfined")
  );
}

function ofContainer({ ports = [], securityContext = {} }: Container): [Kind, string, unknown][] {
  const { privileged, procMount = "Default", capabilities } = securityContext;
  const isPowerful = (name: string): boolean => !harmless.has(name.toUpperCase().replace(/^CAP_/, ""));
  return [
    ["hostPorts", "ports", ports.some(({ hostPort }) => hostPort)],
    ["privileged", "securityContext.privileged", privileged],
    ["privileged", "securityContext.procMount", procMount !== "Default"],
    ["privileged", "securityContext.capabilities.add", capabilities?.add?.some(isPowerful)],
    ["privileged", "securityContext", isUnconfined(securityContext)],
  ];
}

/** Why the pod may not be sent out: the first field by which it asks for more of a remote host than is allowed. */
export function hostAccessRefusal(spec: PodSpec, allowed: readonly Kind[]): string | undefined {
  const requests: [Kind, string, unknown][] = [
    ...(["hostNetwork", "hostPID", "hostIPC"] as const).map((key): [Kind, string, unknown] => [key, key, spec[key]]),
    ["privileged", "securityContext", isUnconfined(spec.securityContext)],
    ...(spec.volumes ?? []).map(({ hostPath, flexVolume }, index): [Kind, string, unknown] => [
      "hostPath",
      `volumes[${index}]`,
      hostPath ?? flexVolume,
    ]),
    ...(["initContainers", "containers", "ephemeralContainers"] as const).flatMap((list) =>
      (spec[list] ?? []).flatMap((container, index) =>
        ofContainer(container).map(([kind, field, value]): [Kind, string, unknown] => [
          kind,
          `${list}[${index}].${field}`,
          value,
        ]),
      ),
    ),
  ];
  // The API server gives every port of a pod on the host's network a host port.
  const isAllowed = (kind: Kind): boolean =>
    allowed.includes(kind) || (kind === "hostPorts" && spec.hostNetwork === true);
  const [kind, field] = requests.find(([requested, , value]) => value && !isAllowed(requested)) ?? [];
  return kind && `spec.${field} asks for access to a remote host, and this node's hostAccess does not list ${kind}.`;
}
