/** A rank whose host has no route to the API server calls it by way of the pod's supervisor. */

import { pipeline } from "node:stream/promises";
import { dial } from "../../../host/dial.ts";
import type { Channel } from "../../protocol/channel.ts";
import type { ApiRouteSpec } from "../../protocol/host-network.ts";
import { tunnel } from "../../protocol/tunnel.ts";
import type { ApiRelay } from "../host-network/api-relay.ts";
import { callSupervisor, type LinkAddress } from "./link.ts";

export function sendApiCalls(relay: ApiRelay, supervisor: LinkAddress): void {
  async function carry(): Promise<void> {
    const channel = await callSupervisor(supervisor, { type: "callOfApi" });
    await relay.serve(channel).finally(() => channel.end());
  }
  // The relay drops a call that nobody comes for.
  relay.watch(() => void carry().catch(() => {}));
}

/** `server` is the API server as the supervisor reaches it. */
export async function carryApiCall(channel: Channel, server: ApiRouteSpec["server"]): Promise<void> {
  const call = new AbortController();
  const rank = tunnel(channel).on("error", () => {});
  try {
    const api = await dial({ ...server, signal: call.signal, allowHalfOpen: true, noDelay: true });
    await pipeline(rank, api, rank);
  } catch {
    // The rank sees its connection break.
    rank.destroy();
    call.abort();
  }
}
