import { statSync } from "node:fs";
import { errorCode } from "../../kube/errors.ts";

const abandonedCheckMs = 5000;

/** Without its folder nobody could find this pod again. The guard ends its containers. */
export function exitWhenAbandoned(path: string): void {
  const { ino } = statSync(".");
  setInterval(() => {
    try {
      if (statSync(path).ino !== ino) process.exit(1);
    } catch (error) {
      if (errorCode(error) === "ENOENT") process.exit(1);
    }
  }, abandonedCheckMs);
}
