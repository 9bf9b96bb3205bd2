import { existsSync } from "node:fs";
import { whyNotForSecrets } from "../../src/pods/protocol/lasting-memory.ts";

/** As on a desktop whose user does not linger. A host that runs no systemd is never excused. */
export const secretsStayOnDisk = existsSync("/run/systemd/system") && whyNotForSecrets("/dev/shm") !== undefined;
