import type { Container, Pod } from "../../../kube/api/types.ts";
import { WaitingError } from "../../../sdk/provider.ts";
import type { Isolation } from "../../protocol/pod-folder.ts";

/** The capabilities that containerd gives a container, with Linux's numbers. No other is ever granted. */
const usualCapabilities = {
  CHOWN: 0,
  DAC_OVERRIDE: 1,
  FOWNER: 3,
  FSETID: 4,
  KILL: 5,
  SETGID: 6,
  SETUID: 7,
  SETPCAP: 8,
  NET_BIND_SERVICE: 10,
  NET_RAW: 13,
  SYS_CHROOT: 18,
  MKNOD: 27,
  AUDIT_WRITE: 29,
  SETFCAP: 31,
};

function capabilitiesOf({ securityContext }: Container): number[] {
  const names = (list: readonly string[] = []): string[] => list.map((name) => name.toUpperCase().replace(/^CAP_/, ""));
  const [added, dropped] = [names(securityContext?.capabilities?.add), names(securityContext?.capabilities?.drop)];
  return Object.entries(usualCapabilities)
    .filter(([name]) => !dropped.includes(name) && (!dropped.includes("ALL") || added.includes(name)))
    .map(([, number]) => number);
}

/** In the kubelet's words. A name could stand for root, so only a number is believed. */
function whyNotNonRoot(runAsUser: number | undefined, imageUser = ""): string | undefined {
  if (runAsUser !== undefined) return runAsUser === 0 ? "container's runAsUser breaks non-root policy" : undefined;
  const [user = ""] = imageUser.split(":");
  if (Number(user) === 0) return "container has runAsNonRoot and image will run as root";
  return /^\d+$/.test(user)
    ? undefined
    : `container has runAsNonRoot and image has non-numeric user (${user}), cannot verify user is non-root`;
}

/** The part of the security context that a rootless container can have. Throws if it may not run as it would. */
export function securityOf(
  { metadata, spec }: Pod,
  container: Container,
  user: string | undefined,
): Pick<
  Isolation,
  "user" | "runAsUser" | "runAsGroup" | "groups" | "strictGroups" | "escalates" | "readOnlyRoot" | "capabilities"
> {
  const {
    runAsUser,
    runAsGroup,
    runAsNonRoot,
    fsGroup,
    supplementalGroups = [],
    supplementalGroupsPolicy,
    allowPrivilegeEscalation = true,
    readOnlyRootFilesystem = false,
  } = { ...spec.securityContext, ...container.securityContext };
  const breach = runAsNonRoot && whyNotNonRoot(runAsUser, user);
  if (breach) {
    const where = `(pod: "${metadata.name}_${metadata.namespace}(${metadata.uid})", container: ${container.name})`;
    throw new WaitingError(`${breach} ${where}`, "CreateContainerConfigError");
  }
  return {
    user,
    runAsUser,
    runAsGroup,
    groups: [...(fsGroup === undefined ? [] : [fsGroup]), ...supplementalGroups],
    strictGroups: supplementalGroupsPolicy === "Strict",
    escalates: allowPrivilegeEscalation,
    readOnlyRoot: readOnlyRootFilesystem,
    capabilities: capabilitiesOf(container),
  };
}
