/** A signature ties a command to one start of one base, since many share a token. The token itself is never sent. */

import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";

export const signatureHeader = "x-farlet-signature";
/** How far the clocks of farlet and a base may differ. A base remembers nonces for twice as long. */
export const signatureLastsMs = 300_000;

export interface Command {
  identity: string;
  /** From the base's heartbeat. */
  startId: string | undefined;
  /** Such as `installBiz`. */
  name: string;
  body: string;
}

function digest(token: string, { identity, startId, name, body }: Command, stamp: string): Buffer {
  return createHmac("sha256", token)
    .update(JSON.stringify([stamp, identity, startId, name, body]))
    .digest();
}

export function sign(token: string, command: Command, nowMs = Date.now()): string {
  const stamp = `${nowMs}.${randomBytes(12).toString("hex")}`;
  return `${stamp}.${digest(token, command, stamp).toString("hex")}`;
}

/** Gives the signature's nonce if it is sound and recent. */
export function verify(token: string, command: Command, signature: string, nowMs = Date.now()): string | undefined {
  const [, time, nonce, mac] = /^(\d{1,15})\.([0-9a-f]{24})\.([0-9a-f]{64})$/.exec(signature) ?? [];
  if (!mac || Math.abs(nowMs - Number(time)) > signatureLastsMs) return undefined;
  return timingSafeEqual(Buffer.from(mac, "hex"), digest(token, command, `${time}.${nonce}`)) ? nonce : undefined;
}
