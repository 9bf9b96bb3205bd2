import { randomInt } from "node:crypto";
import { statusOf } from "../../../../../host/process-identity.ts";
import type { SeccompRule } from "../../../../protocol/seccomp-profile.ts";
import type { Launcher } from "../../../launcher/launcher.ts";
import {
  CLONE_NEWUSER,
  LINUX_CAPABILITY_VERSION_3,
  PR_GET_KEEPCAPS,
  PR_SET_KEEPCAPS,
} from "../../../launcher/linux.ts";
import { argumentsAre } from "../../../launcher/seccomp-filter.ts";
import { mapIds, type Ids } from "../../../launcher/user-namespace.ts";
import type { Tracee } from "./tracee.ts";

/** A third argument, which these calls ignore. With it `unshare` gives a container no more than a `setgid` does. */
const password = randomInt(2 ** 47);

/** What a container's seccomp profile must let `switchIds` do. */
export const switchingCalls: SeccompRule[] = [
  { names: ["unshare"], action: "SCMP_ACT_ALLOW", args: argumentsAre(CLONE_NEWUSER, 0, password) },
  { names: ["prctl"], action: "SCMP_ACT_ALLOW", args: argumentsAre(PR_GET_KEEPCAPS, 0, password) },
  { names: ["prctl"], action: "SCMP_ACT_ALLOW", args: argumentsAre(PR_SET_KEEPCAPS, 1, password) },
  { names: ["capset"], action: "SCMP_ACT_ALLOW", args: argumentsAre(0, 0, password).slice(2) },
];

/** Those numbered below 32, which are all that a container ever has. */
export function capabilitiesIn(hex: string): number {
  return Number.parseInt(hex.slice(-8), 16);
}

/**
 * Moves a tracee into a user namespace in which its ids have new numbers, and tells whether that worked. It keeps the
 * capabilities that a real change would leave it, although a new namespace gives it all.
 */
export async function switchIds(tracer: Launcher, tracee: Tracee, from: Ids, to: Ids): Promise<boolean> {
  const status = statusOf(tracee.id);
  const keeps = (await tracee.interject("prctl", () => [PR_GET_KEEPCAPS, 0, password])) === 1;
  if ((await tracee.interject("unshare", () => [CLONE_NEWUSER, 0, password])) < 0) return false;
  await mapIds(tracer, tracee.id, to, from);
  if (keeps) await tracee.interject("prctl", () => [PR_SET_KEEPCAPS, 1, password]);
  const drops = to.uid !== from.uid;
  const effective = drops ? 0 : capabilitiesIn(status("CapEff"));
  const permitted = drops && !keeps ? 0 : capabilitiesIn(status("CapPrm"));
  const request = new Uint8Array(
    Uint32Array.of(LINUX_CAPABILITY_VERSION_3, 0, effective, permitted, 0, 0, 0, 0).buffer,
  );
  await tracee.interject("capset", (address) => [address, address + 8, password], request);
  return true;
}
