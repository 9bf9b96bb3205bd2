import { basename, isAbsolute } from "node:path";
import { findHelper } from "../../host/helpers/find.ts";
import { isExecutable } from "../../host/programs.ts";

/** A helper program at the path that farlet found, or else this host's own. */
export function onThisHost(program: string): string {
  return isAbsolute(program) && isExecutable(program) ? program : findHelper(basename(program));
}
