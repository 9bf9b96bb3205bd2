import { isAvailable, triggerOf } from "../api/marks.ts";
import { operationIds, setOperation, stepOf } from "../lifecycle/operations.ts";
import { claimRefusal } from "./claims.ts";
import { takeIds } from "./ids.ts";
import { chooseVictims } from "./scale.ts";
import type { SetPass } from "./set-pass.ts";
import { isBeingRemoved, isReplica, isSurge, liveSuccessor } from "./slot.ts";

/** Extra IDs last while there are pods to operate on, and until those are back in service. */
export function surge(pass: SetPass): void {
  const all = [...pass.slots.values()];
  const extra = all.filter((slot) => isSurge(slot) && !isBeingRemoved(slot));
  const limit = pass.settings.maxSurge;
  if (limit === 0 && extra.length === 0) return;
  const replicas = all.filter((slot) => isReplica(slot) && !slot.isVictim);
  const due = replicas.filter((slot) => {
    const { pod, remedy } = slot;
    if (pod && triggerOf(pod.value, "toDelete") !== undefined) return !liveSuccessor(slot);
    if (pod && operationIds(pod.stored).some((id) => id !== setOperation && stepOf(pod.stored, id, "operating")))
      return true;
    return remedy && remedy.method !== "Relabel" && remedy.method !== "Replace" && pass.settings.policy !== "Replace";
  });
  const out = replicas.filter(({ pod }) => !pod || !isAvailable(pod.stored)).length;
  const wanted = Math.min(limit, Math.max(due.length, Math.min(extra.length, out)));
  chooseVictims(pass, extra, extra.length - wanted);
  const room = Math.min(wanted - extra.length, limit - all.filter(isSurge).length);
  // Retained claims serve again, or each rollout would leave more of them.
  const { retainsScaled } = pass.settings;
  const templates = pass.set.spec.volumeClaimTemplates ?? [];
  const inherits = (id: number): boolean => retainsScaled && !claimRefusal(pass, { id, data: {} }, templates);
  takeIds(pass, room, { PodJustCreate: "true", FarletSurge: "true" }, inherits);
}
