import { isLive, isTerminating } from "../api/marks.ts";
import { withdraw } from "../lifecycle/advance.ts";
import { PodDraft } from "../plan/draft.ts";
import type { SetPass } from "./set-pass.ts";

/** A Failed pod is kept this long from its creation, so that one which its node refuses is not made in a tight loop. */
const shortestLifeMs = 5000;

function deleteWhenDue(pass: SetPass, pod: PodDraft): void {
  const { metadata, status } = pod.stored;
  const dueAt = (Date.parse(metadata.creationTimestamp ?? "") || 0) + shortestLifeMs;
  if (pass.now < dueAt) return pass.wakeAt(dueAt);
  const cause = [status?.phase, status?.reason, status?.message].filter(Boolean).join(": ");
  pod.delete("ScaleIn", {
    type: "Warning",
    reason: "PodEnded",
    message: `Deleted pod ${pod.name}, which was ${cause}`,
  });
}

/** Takes the pods that have ended or are being deleted out of service, and deletes the former. */
export function syncEndedPods(pass: SetPass): void {
  for (const stored of pass.ownPods.filter((pod) => !isLive(pod))) {
    const pod = new PodDraft(stored);
    pod.phase = "ScaleIn";
    withdraw(pod, pass.now);
    if (!isTerminating(stored)) deleteWhenDue(pass, pod);
    pass.plan.tasks.push(...pod.tasks());
  }
}
