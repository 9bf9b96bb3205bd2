import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { dirname } from "node:path";

export const nobody = 65534;

/** Files are linked where they can be, so only the folders may change their owner. */
export function lend(source: string, target: string) {
  mkdirSync(dirname(target), { recursive: true });
  const copy = `cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }`;
  execFileSync("sh", ["-ec", `${copy}; find "$2" -type d -exec chown ${nobody} {} +`, "sh", source, target]);
}
