import type { Launcher } from "../../launcher/launcher.ts";
import { PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS } from "../../launcher/linux.ts";

/** Leaves the launcher, and all that it starts, no capability but those with these numbers. Unless it `escalates`, no program gives it any. */
export async function limitPrivileges(
  launcher: Launcher,
  capabilities: readonly number[],
  escalates: boolean,
): Promise<void> {
  // The first number that the kernel does not know is an error.
  for (let number = 0, known = true; known; number++) {
    if (!capabilities.includes(number)) known = await launcher.attempt("prctl", PR_CAPBSET_DROP, number);
  }
  if (!escalates) await launcher.call("prctl", PR_SET_NO_NEW_PRIVS, 1);
}
