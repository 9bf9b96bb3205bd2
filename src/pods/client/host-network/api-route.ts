/** farlet's part in leading a job on its host's network to the API server. */

import { randomBytes, randomInt } from "node:crypto";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { childController } from "../../../async/abort.ts";
import { dial } from "../../../host/dial.ts";
import type { PodEvent } from "../../../sdk/provider.ts";
import type { ApiRouteSpec } from "../../protocol/host-network.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import { openStream } from "../remote/remote-streams.ts";

/** The supervisor of a pod that began without marks would not replace them. */
export function apiRouteOf(
  server: ApiRouteSpec["server"],
  previous: SupervisorSpec | undefined,
): ApiRouteSpec | undefined {
  if (previous) return previous.apiRoute && { ...previous.apiRoute, server };
  // The port's mark is a number, since it takes the place of one while the variables are made.
  return { server, marks: { host: `api-${randomBytes(12).toString("hex")}`, port: `${randomInt(1e14, 2e14)}` } };
}

export function apiCallFailed(cause: string): PodEvent {
  const message = `A call of the pod could not be carried to the API server: ${cause}`;
  return { type: "Warning", reason: "ApiCallFailed", message };
}

/** Joins a call that waits in the supervisor to the API server. Its TLS is the pod's own, from end to end. */
export async function carryApiCall(
  supervisor: Duplex,
  server: ApiRouteSpec["server"],
  ended: AbortSignal,
): Promise<void> {
  const call = childController(ended);
  const { signal } = call;
  try {
    const pod = (await openStream(supervisor, { type: "apiCall" }, signal)).on("error", () => {});
    const api = await dial({ ...server, signal, allowHalfOpen: true, noDelay: true, keepAlive: true });
    // A call that either side breaks off is no failure of ours.
    await pipeline(pod, api, pod).catch(() => {});
  } finally {
    call.abort();
  }
}
