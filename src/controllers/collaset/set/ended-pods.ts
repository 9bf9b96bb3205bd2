import { isTerminal } from "../../../kube/pods.ts";
import { taskOf } from "../plan/plan.ts";
import type { SetPass } from "./set-pass.ts";

/** A Failed pod is kept this long from its creation, so that one which its node refuses is not made in a tight loop. */
const shortestLifeMs = 5000;

export function deleteEndedPods(pass: SetPass): void {
  for (const pod of pass.ownPods) {
    const { name, deletionTimestamp, creationTimestamp = "" } = pod.metadata;
    const phase = pod.status?.phase;
    if (deletionTimestamp || !isTerminal(phase)) continue;
    const dueAt = (Date.parse(creationTimestamp) || 0) + shortestLifeMs;
    const cause = [phase, pod.status?.reason, pod.status?.message].filter(Boolean).join(": ");
    const event = { type: "Warning", reason: "PodEnded", message: `Deleted pod ${name}, which was ${cause}` } as const;
    if (pass.now < dueAt) pass.wakeAt(dueAt);
    else pass.plan.tasks.push(taskOf({ verb: "delete", kind: "pods", object: pod }, "ScaleIn", event));
  }
}
