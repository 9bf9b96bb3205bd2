import type { Launcher } from "../../launcher/launcher.ts";
import { PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS } from "../../launcher/linux.ts";

/** Leaves the launcher, and all that it starts, no capability but those with these numbers. Unless it `escalates`, no program gives it any. */
export async function limitPrivileges(
  launcher: Launcher,
  capabilities: readonly number[],
  escalates: boolean,
): Promise<void> {
  // A set has 64 bits, and the kernel refuses the numbers that it does not know.
  const others = Array.from({ length: 64 }, (_, number) => number).filter((number) => !capabilities.includes(number));
  await launcher.attemptEach(
    "prctl",
    others.map((number) => [PR_CAPBSET_DROP, number]),
  );
  if (!escalates) await launcher.call("prctl", PR_SET_NO_NEW_PRIVS, 1);
}
