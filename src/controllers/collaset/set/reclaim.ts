import { deleteClaim, isEstablished } from "./claims.ts";
import { freeId } from "./ids.ts";
import type { SetPass } from "./set-pass.ts";
import { isBeingRemoved, liveSuccessor } from "./slot.ts";

/** Frees the IDs whose pods have gone for good, once their claims are dealt with. */
export function reclaim(pass: SetPass): void {
  for (const slot of pass.slots.values()) {
    if (slot.pod || slot.isChangingHands) continue;
    const heir = slot.storedData?.ScaleIn === undefined ? liveSuccessor(slot) : undefined;
    if (!heir && !isBeingRemoved(slot)) continue;
    // A pod that is lost in mid-replace may have the only data that there will be.
    const isRetained = pass.settings.retainsScaled || (heir && !isEstablished(pass, heir));
    const claims = isRetained ? [] : pass.claimsOf(slot.id).filter((claim) => pass.usersOf(claim).length === 0);
    for (const claim of claims) deleteClaim(claim);
    const isHeld = slot.leaving.some((pod) => pass.lingers(pod)) || (slot.successor && isBeingRemoved(slot.successor));
    if (claims.length === 0 && !isHeld) freeId(pass, slot);
  }
}
