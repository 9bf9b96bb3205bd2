/** The claims and pods that a move makes for itself. */

import { ignoreNotFound } from "../../kube/api/errors.ts";
import { managedByFarlet } from "../../kube/api/owners.ts";
import { isTerminal, podCondition } from "../../kube/api/pods.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Node, ObjectMeta, PersistentVolumeClaim, Pod } from "../../kube/api/types.ts";
import { moveKey } from "../../providers/cluster/keys.ts";
import { lastWarning, type Session, waitFor } from "./session.ts";

export const container = "tar";
export const mountPath = "/volume";

export type Role = "from" | "to" | "check";

/** Enough for the scheduler to choose from. */
const mostNodes = 50;

export function helperName(id: string, role: Role): string {
  return `farlet-move-${id}-${role}`;
}

export function helperMeta({ ref }: Session, id: string, role: Role): ObjectMeta & { name: string; namespace: string } {
  return { namespace: ref.namespace, name: helperName(id, role), labels: { ...managedByFarlet, [moveKey]: id } };
}

export interface HelperPod {
  metadata: ReturnType<typeof helperMeta>;
  claimName: string;
  readOnly: boolean;
  image: string;
  nodes: Node[];
  /** `admission` sends a pod that has no node to the namespace's own, whatever it asks for. */
  isPinned: boolean;
}

/** It is root, since only root can read every file and give it its owner. It needs no capability beyond the usual ones. */
export function helperPod({ metadata, claimName, readOnly, image, nodes, isPinned }: HelperPod): Pod {
  const chosen = nodes.slice(0, isPinned ? 1 : mostNodes);
  const names = chosen.map((node) => node.metadata?.name ?? "");
  const taints = new Set(chosen.flatMap(({ spec }) => spec?.taints ?? []).map(({ key }) => key));
  const nodeSelectorTerms = names.map((name) => ({
    matchFields: [{ key: "metadata.name", operator: "In", values: [name] }],
  }));
  return {
    metadata: { ...metadata, uid: "" },
    spec: {
      ...(isPinned
        ? { nodeName: names[0] }
        : { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } } }),
      tolerations: Array.from(taints, (key) => ({ key, operator: "Exists" })),
      restartPolicy: "Never",
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 5,
      containers: [
        {
          name: container,
          image,
          command: ["sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"],
          securityContext: { runAsUser: 0, runAsGroup: 0 },
          resources: { requests: { cpu: "10m", memory: "64Mi" }, limits: { cpu: "2", memory: "1Gi" } },
          volumeMounts: [{ name: "volume", mountPath, readOnly }],
        },
      ],
      volumes: [{ name: "volume", persistentVolumeClaim: { claimName } }],
    },
  };
}

/** Resolves once it runs. */
export async function startPod(session: Session, pod: Pod): Promise<void> {
  const { client, signal } = session;
  const { name } = pod.metadata;
  await client.create(resources.pods, pod, { signal });
  await waitFor(session, async () => {
    const now = await client.get(resources.pods, pod.metadata, { signal });
    const { phase, message, containerStatuses } = now.status ?? {};
    const state = containerStatuses?.find((one) => one.name === container)?.state;
    if (state?.running) return undefined;
    const why =
      state?.waiting?.message ?? state?.terminated?.message ?? message ?? podCondition(now, "PodScheduled")?.message;
    const cause = why ? `: ${why}` : await lastWarning(session, name);
    if (isTerminal(phase)) throw new Error(`the pod ${name} has ended${cause}`);
    const advice = state?.waiting?.reason?.includes("Image") ? ". Name another with --image" : "";
    return `the pod ${name} does not run${cause}${advice}`;
  });
}

/** Gives the name of its volume. */
export async function untilBound(session: Session, name: string): Promise<string> {
  const { client, ref, signal } = session;
  let claim: PersistentVolumeClaim | undefined;
  await waitFor(session, async () => {
    claim = await client.get(resources.persistentVolumeClaims, { ...ref, name }, { signal });
    return claim.status?.phase === "Bound"
      ? undefined
      : `the claim ${name} is not bound${await lastWarning(session, name)}`;
  });
  return claim?.spec?.volumeName ?? "";
}

export async function stopPod(session: Session, name: string): Promise<void> {
  const { client, signal } = session;
  const ref = { ...session.ref, name };
  await client.delete(resources.pods, ref, { signal }).catch(ignoreNotFound);
  await waitFor(
    session,
    async () => (await client.find(resources.pods, ref, { signal })) && `the pod ${name} has not stopped`,
  );
}

/** Does not wait for them to go. A volume goes with its claim, unless it has been taken from that. */
export async function removeHelpers({ client, ref, signal }: Session, id: string): Promise<void> {
  for (const kind of [resources.pods, resources.persistentVolumeClaims]) {
    for (const role of ["from", "to", "check"] as const)
      await client.delete(kind, { ...ref, name: helperName(id, role) }, { signal }).catch(ignoreNotFound);
  }
}
