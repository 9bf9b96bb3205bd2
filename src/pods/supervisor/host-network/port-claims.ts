import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { dirname } from "node:path";
import { errorCode } from "../../../data/errors.ts";
import { shortHash } from "../../../data/hash.ts";
import { jobVariables, jobWords, type JobSpec } from "../../protocol/job.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import { portsOnHost } from "../../protocol/ports-on-host.ts";

/**
 * Claims the pod's declared ports on this host against the entry's other jobs, and throws if one of them was first.
 * A claim is the name of an abstract socket, which the kernel frees however its holder ends. Gives the release.
 */
export async function claimPorts(spec: SupervisorSpec, job: JobSpec): Promise<() => void> {
  const host = process.env[jobVariables.host];
  const scope = shortHash(`${dirname(job.announcement)} ${host}`, 32);
  const claims: Server[] = [];
  const release = (): void => claims.forEach((claim) => claim.close());
  for (const port of portsOnHost(spec)) {
    const claim = createServer((socket) => socket.destroy());
    try {
      await once(claim.listen(`\0farlet-${scope}-${port}`), "listening");
      claims.push(claim.on("error", () => {}));
    } catch (error) {
      release();
      throw errorCode(error) === "EADDRINUSE" ? new Error(`${jobWords.portClaimed} ${port} on ${host}`) : error;
    }
  }
  return release;
}
